import type { Part, PartReport } from '../infra/host/part.ts';
import { repeat } from '../infra/host/repeat.ts';
import { whenAborted } from '../infra/host/until.ts';
import { messageOf } from '../model/errors.ts';
import { readSql } from '../model/sql.ts';
import type { StoreStatus } from '../model/status.ts';
import type { Store } from '../model/store.ts';
import { StoreAwayError } from './client.ts';
import { connectStore } from './connect.ts';
import { type DamageWatch, watchDamage } from './damage.ts';
import { startEmbedded } from './embedded/start.ts';
import { balancerWarning, edgesBehindBalancers } from './naming/balancers.ts';
import { prepareStore } from './schema/prepare.ts';

const unconfinedWarning =
  'This kernel offers no Landlock (Linux 5.19 or later), so the embedded store is not confined to its own folder.';

/** The embedded ClickHouse, unless the config names another, and the migrations. */
export const storePart: Part = {
  name: 'store',
  role: 'store',
  async start(context) {
    const { config, env } = context;
    const embedded = config.store.url === undefined;
    const claim = () => context.listenOn('store', config.store.listen);
    const server = embedded ? await startEmbedded(config, context, claim) : undefined;
    // Loaded only here, since it needs a native library that other machines can do without.
    const lastingWarnings =
      embedded && !(await import('./embedded/landlock.ts')).hasLandlock() ? [unconfinedWarning] : [];
    for (const warning of lastingWarnings) context.progress(warning);
    let prepared = embedded;

    async function prepare(): Promise<void> {
      if (prepared) return;
      await prepareStore(config, env);
      prepared = true;
    }

    await prepare().catch((error: unknown) => {
      // Visitors are served, and their records kept, while an existing ClickHouse is away.
      if (!(error instanceof StoreAwayError)) throw error;
      context.progress(`Going on without the store, since ${messageOf(error)}`);
    });
    const preparing = repeat(2000, prepare);
    const store = connectStore(config, env, 'admin');
    const damage = embedded ? watchDamage(store) : undefined;

    return {
      process: () => server?.status(),
      async report() {
        if (!prepared) throw new Error(preparing.failure() ?? 'it is being migrated');
        const report = await reportOn(store, damage);
        return { ...report, warnings: [...lastingWarnings, ...report.warnings] };
      },
      async stop() {
        await Promise.race([Promise.all([preparing.stop(), damage?.stop()]), whenAborted(context.lastRoundDeadline())]);
        await store.close();
        await server?.stop();
      },
    };
  },
};

async function reportOn(store: Store, watch: DamageWatch | undefined): Promise<PartReport> {
  const signal = AbortSignal.timeout(8000);
  const [row] = await store.rows<Omit<StoreStatus, 'embedded' | 'damaged_parts'>>(
    readSql(import.meta, 'contents'),
    {},
    { signal },
  );
  const { schema_version, bytes, rejected_records: rejected, heartbeat_age_s: ageS } = row!;
  const balanced = await edgesBehindBalancers(store, { signal });
  const damage = await watch?.damage(signal);
  const heard =
    ageS === null ? 'no edge heard from in the last day' : `an edge last heard from ${Math.round(ageS)} s ago`;
  const warnings = [
    ...(rejected > 0 ? [`${rejected} records could not be parsed in the last day, and were set aside.`] : []),
    ...(balanced.length > 0 ? [balancerWarning(balanced)] : []),
  ];
  return {
    details: { store: { embedded: watch !== undefined, ...row!, damaged_parts: damage?.parts ?? null } },
    summary: [`${(bytes / 1e6).toFixed(1)} MB, schema version ${schema_version}, ${heard}`],
    warnings,
    problems: damage?.problems,
  };
}
