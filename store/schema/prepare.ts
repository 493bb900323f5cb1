import { firstAnswerMs, migrate } from './migrate.ts';
import { applyRetention } from './retention.ts';
import type { PartialConfig } from '../../model/config/index.ts';
import { CheckError, InputError } from '../../model/errors.ts';
import type { Environment } from '../../model/secret.ts';
import type { Store } from '../../model/store.ts';
import { connectStore } from '../connect.ts';

/** Creates or upgrades firstflight's database, and gives the names of the migrations that ran. */
export async function prepareStore(config: PartialConfig, env: Environment): Promise<string[]> {
  const { database, retention, cluster } = config.store;
  const server = connectStore(config, env, 'admin', 'system');
  const store = connectStore(config, env, 'admin');
  try {
    await requireVersion(server);
    // An administrator may have made the database, and withheld the right to make one.
    const [exists] = await server.rows<{ result: number }>(`EXISTS DATABASE ${database}`);
    // ClickHouse Cloud refuses any ENGINE clause here.
    if (!exists?.result || config.store.nodes) await server.run(`CREATE DATABASE IF NOT EXISTS ${database}`);
    await requireSameLayout(store, cluster !== undefined);
    const ran = await migrate(store);
    await applyRetention(store, retention);
    return ran;
  } finally {
    await Promise.all([server.close(), store.close()]);
  }
}

/** The oldest ClickHouse that works. Older ones refuse some of the schema, and misread some of it without an error. */
const oldestRelease = '26.3';

/** Gives the server's version, if firstflight works on it. */
export async function requireVersion(server: Store): Promise<string> {
  const signal = AbortSignal.timeout(firstAnswerMs);
  const [row] = await server.rows<{ version: string }>('SELECT version() AS version', {}, { signal });
  const { version } = row!;
  if (version.localeCompare(oldestRelease, 'en', { numeric: true }) >= 0) return version;
  throw new CheckError(
    `the store is ClickHouse ${version}, and firstflight needs ${oldestRelease} or later`,
    'Nothing was changed. Upgrade the server, or leave out store.url to use the embedded store.',
  );
}

async function requireSameLayout(store: Store, clustered: boolean): Promise<void> {
  const [table] = await store.rows<{ engine: string }>(
    "SELECT engine FROM system.tables WHERE database = currentDatabase() AND name = 'connections'",
  );
  if (!table || (table.engine === 'Distributed') === clustered) return;
  throw new InputError(
    `this database was made ${clustered ? 'without' : 'with'} store.cluster, and cannot change`,
    'Set store.cluster as it was, or use another store.database.',
  );
}
