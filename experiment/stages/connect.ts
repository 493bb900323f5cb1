import type { Config } from '../../model/config/index.ts';
import type { Environment } from '../../model/secret.ts';
import type { StoreConnection } from '../../store/client.ts';
import { connectStore } from '../../store/connect.ts';
import type { StagesTable } from './sync.ts';

/** An edge's machine need not hold the admin's password: `reader` may read the stages, and `ingest` may add one. */
export function connectForRollout(config: Config, env: Environment): StoreConnection & { stagesTable: StagesTable } {
  const { password_env, reader, ingest } = config.store;
  const lacksAdmin = password_env !== undefined && !env[password_env];
  if (!lacksAdmin || !reader || !ingest) return { ...connectStore(config, env, 'admin'), stagesTable: 'stages' };
  const reads = connectStore(config, env, 'reader');
  const writes = connectStore(config, env, 'ingest');
  return {
    stagesTable: 'rollout_history',
    rows: reads.rows,
    stream: reads.stream,
    run: writes.run,
    insert: writes.insert,
    close: async () => void (await Promise.all([reads.close(), writes.close()])),
  };
}
