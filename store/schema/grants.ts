/** The views that the `reader` login may read. Each runs with its owner's rights, so the tables stay private. */
export const publicViews: readonly string[] = [
  'edge_events',
  'handshakes',
  'rollout_history',
  'page_loads',
  'handshakes_hourly',
  'handshakes_daily',
];

/** The least that each user needs, each to follow the word GRANT. */
export function grantsFor(database: string): Record<'admin' | 'adminOfCluster' | 'ingest' | 'reader', string[]> {
  const ownership =
    'SELECT, INSERT, ALTER, CREATE DATABASE, CREATE TABLE, CREATE VIEW, CREATE DICTIONARY, DROP, dictGet';
  return {
    admin: [`${ownership} ON ${database}.*`, 'CREATE TEMPORARY TABLE ON *.*', 'TABLE ENGINE ON *'],
    adminOfCluster: ['CLUSTER, REMOTE ON *.*'],
    // The exporter describes otel_logs, which holds nothing. An edge publishes a stage that it began while alone.
    ingest: [`INSERT, SELECT ON ${database}.otel_logs`, `INSERT ON ${database}.stages`],
    reader: publicViews.map((view) => `SELECT ON ${database}.${view}`),
  };
}
