import { once } from 'node:events';
import { messageOf } from '../model/errors.ts';
import type { Store } from '../model/store.ts';
import { discover } from '../app/discover.ts';
import { repeat, type Repeating } from '../infra/host/repeat.ts';
import type { Role, RoleReport } from '../infra/host/part.ts';
import { StoreAwayError } from './client.ts';
import { connectStore } from './connect.ts';
import { startEmbedded } from './embedded/start.ts';
import type { Job } from './job.ts';
import { prepareStore } from './schema/prepare.ts';

const lastRoundMs = 10_000;

/** The embedded ClickHouse, unless the config names another; the migrations; and the jobs that keep it in shape. */
export const storeRole: Role = async (context) => {
  const { config, layout, env } = context;
  const isEmbedded = config.store.url === undefined;
  const jobs = await discover<Job>(new URL('jobs/', import.meta.url));
  const claim = () => context.listenOn('store', config.store.listen);
  const server = isEmbedded ? await startEmbedded(config, context, claim) : undefined;
  const store = connectStore(config, env, 'admin');
  const jobContext = (stopping: AbortSignal) => ({ store, config, layout, env, stopping });
  const loops = new Map<string, Repeating>();
  let prepared = false;

  async function prepare(stopping: AbortSignal): Promise<void> {
    if (prepared) return;
    if (!isEmbedded) await prepareStore(config, env);
    for (const [, job] of jobs) await job.prepare?.(jobContext(stopping));
    for (const [name, job] of jobs)
      loops.set(
        name,
        repeat(job.everyBatches * config.collector.batch_interval, (signal) => job.run(jobContext(signal))),
      );
    prepared = true;
  }

  try {
    await prepare(new AbortController().signal);
  } catch (error) {
    // Visitors are served, and their records kept, while an existing ClickHouse is away.
    if (isEmbedded || !(error instanceof StoreAwayError)) {
      await store.close();
      await server?.stop();
      throw error;
    }
    context.progress(`Going on without the store, since ${messageOf(error)}`);
  }
  const preparing = repeat(2000, prepare);

  return {
    process: () => server?.status(),
    async report() {
      if (!prepared) throw new Error(preparing.failure() ?? 'it is being migrated');
      const report = await contents(store);
      const failures = [...loops].flatMap(([name, loop]) =>
        loop.failure() ? `The ${name} job failed: ${loop.failure()}` : [],
      );
      return {
        ...report,
        details: { embedded: isEmbedded, ...report.details },
        warnings: [...report.warnings, ...failures],
      };
    },
    async stop() {
      const deadline = AbortSignal.timeout(lastRoundMs);
      const finish = async (): Promise<void> => {
        await preparing.stop();
        await Promise.all([...loops.values()].map((loop) => loop.stop()));
        // One more round takes in the last records, for whoever queries the store while `up` is not running.
        for (const [, job] of prepared ? jobs : [])
          if (!deadline.aborted) await job.run({ ...jobContext(deadline), isLastRound: true }).catch(() => {});
      };
      await Promise.race([finish(), once(deadline, 'abort')]);
      await store.close();
      await server?.stop();
    },
  };
};

async function contents(store: Store): Promise<RoleReport> {
  const [row] = await store.rows<{ version: number; bytes: number; rejected: number; lag_s: number | null }>(
    `SELECT
       (SELECT max(version) FROM schema_migrations) AS version,
       (SELECT sum(total_bytes) FROM system.tables WHERE database = currentDatabase() AND engine LIKE '%MergeTree') AS bytes,
       (SELECT count() FROM rejected_records FINAL WHERE time >= now() - INTERVAL 1 DAY) AS rejected,
       (SELECT (toUnixTimestamp64Milli(now64(3)) - toUnixTimestamp64Milli(maxOrNull(time))) / 1000
        FROM events WHERE type = 'heartbeat' AND time >= now() - INTERVAL 1 DAY) AS lag_s`,
    {},
    { signal: AbortSignal.timeout(8000) },
  );
  const { version, bytes, rejected, lag_s } = row!;
  const heard =
    lag_s === null ? 'no edge heard from in the last day' : `an edge last heard from ${Math.round(lag_s)} s ago`;
  return {
    details: { schema_version: version, bytes, rejected_records: rejected, heartbeat_age_s: lag_s },
    summary: [`${(bytes / 1e6).toFixed(1)} MB, schema version ${version}, ${heard}`],
    warnings: rejected > 0 ? [`${rejected} records could not be parsed in the last day, and were set aside.`] : [],
  };
}
