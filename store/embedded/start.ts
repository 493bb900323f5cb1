import { join } from 'node:path';
import { grantsFor } from '../schema/grants.ts';
import { firstAnswerMs, isSchemaCurrent } from '../schema/migrate.ts';
import { type EmbeddedSettings, serverConfig, usersConfig } from './config.ts';
import { clickhouseXml } from './xml.ts';
import { writeAtomically } from '../../infra/files.ts';
import { nodeCommand } from '../../infra/process/child.ts';
import { type Lock, tryLock } from '../../infra/process/lock.ts';
import { answers, type Supervised, supervise } from '../../infra/host/supervisor.ts';
import { clickhouse } from '../../infra/tools/catalog.ts';
import type { Address } from '../../model/address.ts';
import type { PartialConfig } from '../../model/config/index.ts';
import { CheckError } from '../../model/errors.ts';
import { layoutOf } from '../../model/layout.ts';
import type { Surroundings } from '../../infra/host/part.ts';
import { claimEndpoint } from '../../infra/host/endpoints.ts';
import { readStatus } from '../../infra/host/status.ts';
import { releaseHash } from '../../infra/release.ts';
import { until } from '../../infra/host/until.ts';
import { connectStore } from '../connect.ts';
import { embeddedPassword, loginOf } from '../login.ts';
import { prepareStore } from '../schema/prepare.ts';

const waitForOtherMs = 120_000;
/** A longer wait is announced. */
const quietMs = 5000;
const lockOf = (config: PartialConfig, name: string): string => join(config.data_dir, `store-${name}.lock`);

/** Starts the embedded store, migrated, once no other command has it open. */
export async function startEmbedded(
  config: PartialConfig,
  surroundings: Surroundings,
  claim: () => Promise<Address> = () => claimEndpoint(config.data_dir, 'store', config.store.listen),
): Promise<Supervised> {
  const lock = await tryLock(lockOf(config, 'server'), waitForOtherMs);
  if (!lock) throw new CheckError(`another firstflight command has the store in ${config.data_dir} open`);
  return startLocked(config, surroundings, lock, claim);
}

async function startLocked(
  config: PartialConfig,
  { env, toolbox, progress }: Surroundings,
  lock: Lock,
  claim: () => Promise<Address>,
): Promise<Supervised> {
  let server: Supervised | undefined;
  const stop = async (): Promise<void> => {
    await server?.stop();
    lock.release();
  };
  try {
    const library = await toolbox.ensure(clickhouse);
    const layout = layoutOf(config.data_dir);
    const [serverFile, usersFile] = [join(layout.store, 'server.xml'), join(layout.store, 'users.xml')];
    const settings = settingsOf(config, await claim());
    writeAtomically(serverFile, clickhouseXml(serverConfig(settings, usersFile)));
    writeAtomically(usersFile, clickhouseXml(usersConfig(settings)));
    server = await supervise({
      name: 'store',
      ...nodeCommand(join(import.meta.dirname, 'main.ts'), library, layout.store),
      // With a zone named, the engine looks for none in /etc.
      env: { FIRSTFLIGHT_CACHE: toolbox.cacheDir, PATH: env.PATH, TZ: 'UTC' },
      locks: [lock.descriptor],
      logFile: join(layout.logs, 'store.log'),
      // A failed start exits with status 0, so only an answer counts.
      ready: () => answers(`${loginOf(config, env, 'admin').url}/ping`),
      adviceFor: (output) =>
        /Code: \d+/.test(output)
          ? `If a file of the store is damaged, restore ${join(layout.store, 'data')} from a backup, or move it away to ` +
            'start with an empty store.'
          : undefined,
      askToStop: (child) => child.stdin?.end(),
      stopTimeoutMs: 30_000,
      notify: progress,
    });
    await prepareStore(config, env);
    return { status: server.status, stop };
  } catch (error) {
    await stop();
    throw error;
  }
}

function settingsOf(config: PartialConfig, listen: Address): EmbeddedSettings {
  return {
    listen,
    memoryBytes: config.store.memory,
    grants: grantsFor(config.store.database),
    passwords: {
      admin: embeddedPassword(config, 'admin'),
      ingest: embeddedPassword(config, 'ingest'),
      edge: embeddedPassword(config, 'edge'),
      reader: embeddedPassword(config, 'reader'),
    },
  };
}

/**
 * Makes sure that the embedded store runs, and gives what to call afterwards. A command that had to start it stops it
 * again, so commands without `up` take turns; those beside `up` share its store.
 */
export async function borrowEmbedded(config: PartialConfig, surroundings: Surroundings): Promise<() => Promise<void>> {
  let turn = await tryLock(lockOf(config, 'turn'), quietMs);
  if (!turn) surroundings.progress('Waiting for another firstflight command that has the store open');
  turn ??= await tryLock(lockOf(config, 'turn'), 30 * waitForOtherMs);
  if (!turn) throw new CheckError(`another firstflight command has the store in ${config.data_dir} open`);
  const startOrShare = async (): Promise<(() => Promise<void>) | undefined> => {
    const lock = await tryLock(lockOf(config, 'server'));
    if (lock) {
      const claim = (): Promise<Address> => claimEndpoint(config.data_dir, 'store', config.store.listen);
      const server = await startLocked(config, surroundings, lock, claim);
      return () => server.stop().finally(turn.release);
    }
    if (!(await isMigrated(config, surroundings))) return undefined;
    turn.release();
    return async () => {};
  };
  try {
    let giveBack = await until(startOrShare, { withinMs: quietMs });
    if (!giveBack) surroundings.progress('Waiting for the store, which is starting');
    giveBack ??= await until(startOrShare, { withinMs: waitForOtherMs });
    if (giveBack) return giveBack;
    throw new CheckError(
      'the embedded store does not answer',
      `See ${join(layoutOf(config.data_dir).logs, 'store.log')}`,
    );
  } catch (error) {
    turn.release();
    throw error;
  }
}

async function isMigrated(config: PartialConfig, { env }: Surroundings): Promise<boolean> {
  const store = connectStore(config, env, 'admin');
  const signal = AbortSignal.timeout(firstAnswerMs);
  try {
    await store.rows('SELECT 1 FROM schema_migrations LIMIT 1', {}, { signal });
  } catch (error) {
    await store.close();
    // A store that is starting refuses the connection at once. A timeout means that it is frozen.
    if (signal.aborted) throw error;
    return false;
  }
  if (await isSchemaCurrent(store).finally(store.close)) return true;
  // The schema is out of date. An `up` of this release is still migrating it; one of another release never will.
  const release = (await readStatus(config))?.release;
  if (!release || release === releaseHash()) return false;
  throw new CheckError(
    "the `up` that runs is of another release, and the store has that release's schema",
    'Upgrade it with: firstflight reload',
  );
}
