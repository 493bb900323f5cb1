import type { Config } from '../../model/config/index.ts';
import type { Environment } from '../../model/secret.ts';
import type { StoreConnection } from '../store/client.ts';
import { connectStore } from '../store/connect.ts';

/** An edge's machine need not hold the admin's password: `reader` may read the stages, and `ingest` may add one. */
export function connectForRollout(config: Config, env: Environment): StoreConnection {
  const { password_env, reader, ingest } = config.store;
  const lacksAdmin = password_env !== undefined && !env[password_env];
  if (!lacksAdmin || !reader || !ingest) return connectStore(config, env, 'admin');
  const reads = connectStore(config, env, 'reader');
  const writes = connectStore(config, env, 'ingest');
  return {
    rows: reads.rows,
    stream: reads.stream,
    run: writes.run,
    insert: writes.insert,
    close: async () => void (await Promise.all([reads.close(), writes.close()])),
  };
}
