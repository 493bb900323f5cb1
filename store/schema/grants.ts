import { readViews } from './views.ts';

/** The views that the `reader` login may read. Each runs with its owner's rights, so the tables stay private. */
export const publicViews: readonly string[] = readViews()
  .filter(({ isPublic }) => isPublic)
  .map(({ name }) => name);

/**
 * The shards' tables that need grants too. Where a cluster's nodes trust each other by a secret, a shard checks the
 * rights of whoever sent the statement.
 */
export const shardTables = {
  written: ['connections_local', 'pages_local', 'shard_checks_local'],
  read: ['connections_local', 'pages_local'],
} as const;

/** The store's users. `edge` can replace `ingest`: it delivers records and aborts, but publishes no other decision. */
export type StoreUserKind = 'admin' | 'ingest' | 'edge' | 'reader';

/** The least that each user needs, each to follow the word GRANT. */
export function grantsFor(database: string, clustered = false): Record<StoreUserKind, string[]> {
  const on = (right: string, tables: readonly string[]): string[] =>
    tables.map((table) => `${right} ON ${database}.${table}`);
  const ownership =
    'SELECT, INSERT, ALTER, CREATE DATABASE, CREATE TABLE, CREATE VIEW, CREATE DICTIONARY, DROP, dictGet';
  // The exporter describes otel_logs, which holds nothing.
  const delivery = [...on('INSERT, SELECT', ['otel_logs']), ...on('INSERT', clustered ? shardTables.written : [])];
  return {
    admin: [
      ...on(ownership, ['*']),
      'CREATE TEMPORARY TABLE ON *.*',
      'TABLE ENGINE ON *',
      ...(clustered ? ['CLUSTER, REMOTE ON *.*'] : []),
    ],
    // An edge publishes the stages that it began while alone.
    ingest: [...delivery, ...on('INSERT', ['stages'])],
    edge: [...delivery, ...on('INSERT', ['limited_stages'])],
    reader: on('SELECT', [...publicViews, ...(clustered ? shardTables.read : [])]),
  };
}
