import { migrate } from './migrate.ts';
import { applyRetention } from './retention.ts';
import type { PartialConfig } from '../../model/config/index.ts';
import { InputError } from '../../model/errors.ts';
import type { Environment } from '../../model/secret.ts';
import type { Store } from '../../model/store.ts';
import { connectStore } from '../connect.ts';

/** Creates or upgrades firstflight's database, and gives the names of the migrations that ran. */
export async function prepareStore(config: PartialConfig, env: Environment): Promise<string[]> {
  const { database, retention, cluster } = config.store;
  const server = connectStore(config, env, 'admin', 'system');
  const store = connectStore(config, env, 'admin');
  try {
    // An administrator may have made the database, and withheld the right to make one.
    const signal = AbortSignal.timeout(20_000);
    const [exists] = await server.rows<{ result: number }>(`EXISTS DATABASE ${database}`, {}, { signal });
    if (!exists?.result || config.store.nodes)
      await server.run(`CREATE DATABASE IF NOT EXISTS ${database} ENGINE = Atomic`);
    await requireSameLayout(store, cluster !== undefined);
    const ran = await migrate(store);
    await applyRetention(store, retention);
    return ran;
  } finally {
    await Promise.all([server.close(), store.close()]);
  }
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
