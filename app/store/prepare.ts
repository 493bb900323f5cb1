import type { Cluster } from '../../collector/cluster.ts';
import { migrate } from '../../collector/migrate.ts';
import { applyRetention } from '../../collector/upkeep.ts';
import type { PartialConfig } from '../../model/config/index.ts';
import type { Environment } from '../../model/secret.ts';
import { storeClient } from './client.ts';
import { clientOptionsOf, connectStore } from './connect.ts';
import { loginOf } from './login.ts';

export function clusterOf({ store }: PartialConfig): Cluster | undefined {
  const { cluster: name, database, nodes } = store;
  return name === undefined ? undefined : { name, database, replicated: nodes === undefined };
}

/** Creates or upgrades firstflight's database, and gives the names of the migrations that ran. */
export async function prepareStore(config: PartialConfig, env: Environment): Promise<string[]> {
  const { database, retention } = config.store;
  const cluster = clusterOf(config);
  const onCluster = cluster?.replicated ? ` ON CLUSTER '${cluster.name}'` : '';
  const server = storeClient(loginOf(config, env, 'admin'), {
    ...clientOptionsOf(config, 'admin'),
    database: 'system',
  });
  const store = connectStore(config, env, 'admin');
  try {
    // An administrator may have made the database, and withheld the right to make one.
    const [exists] = await server.rows<{ result: number }>(
      `EXISTS DATABASE ${database}`,
      {},
      { signal: AbortSignal.timeout(20_000) },
    );
    if (!exists?.result) await server.run(`CREATE DATABASE IF NOT EXISTS ${database}${onCluster} ENGINE = Atomic`);
    const ran = await migrate(store, cluster);
    await applyRetention(store, retention, onCluster);
    return ran;
  } finally {
    await Promise.all([server.close(), store.close()]);
  }
}
