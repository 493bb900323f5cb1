import type { Config } from '../../model/config/index.ts';
import type { Environment } from '../../model/secret.ts';
import { StatementError, type StoreConnection } from '../../store/client.ts';
import { connectStore } from '../../store/connect.ts';
import type { StagesTable } from './sync.ts';

/** ClickHouse's errors for a schema that is missing or half made. Their messages quote the statement. */
const schemaErrors = ['UNKNOWN_DATABASE', 'UNKNOWN_TABLE', 'UNKNOWN_IDENTIFIER', 'NO_SUCH_COLUMN_IN_TABLE'];

function explainSchemaError(error: unknown): never {
  if (!(error instanceof StatementError && schemaErrors.includes(error.type))) throw error;
  const message = `the store's schema is not ready (${error.type}); up makes or upgrades it when the store role starts`;
  throw new StatementError({ message, type: error.type });
}

/**
 * The store, for the rollout commands and the edge. An edge's machine need not hold the admin's password: `reader` may
 * read the stages, and `ingest` may add one.
 */
export function connectForRollout(config: Config, env: Environment): StoreConnection & { stagesTable: StagesTable } {
  const { password_env, reader, ingest } = config.store;
  const isAdmin = password_env === undefined || !!env[password_env] || !reader || !ingest;
  const reads = connectStore(config, env, isAdmin ? 'admin' : 'reader');
  const writes = isAdmin ? reads : connectStore(config, env, 'ingest');
  return {
    stagesTable: isAdmin ? 'stages' : 'rollout_history',
    rows: <Row>(...args: Parameters<StoreConnection['rows']>) => reads.rows<Row>(...args).catch(explainSchemaError),
    stream: reads.stream,
    run: (...args) => writes.run(...args).catch(explainSchemaError),
    insert: writes.insert,
    close: async () => void (await Promise.all([...new Set([reads, writes])].map((store) => store.close()))),
  };
}
