// Retention follows the config, so it is applied at every start, not by a migration.
import type { Store } from '../../model/store.ts';

const dayMs = 86_400_000;

/** For each key of `store.retention`: the tables that it governs, and the column that gives a row's age. */
export const expiringTables: Readonly<Record<'raw' | 'rollups', Readonly<Record<string, string>>>> = {
  raw: {
    rejected_records: 'time',
    user_agents: 'seen_until',
    ja4_evidence: 'seen_until',
    ja4_clients: 'decided',
    connections: 'time',
    arrivals: 'arrived',
    pages: 'time',
  },
  rollups: {
    events: 'time',
    rollup_minutes: 'minute',
    edge_stages: 'last_seen',
    verdict_spans: 'last_minute',
    verdict_timings: 'last_minute',
    verdict_outcomes: 'last_minute',
    verdict_clients: 'last_minute',
    edge_paths: 'day',
    rollup_builds: 'period',
    traffic_hours: 'period',
    traffic_segments: 'period',
    traffic_totals: 'period',
    traffic_days: 'period',
  },
};

/** The tables whose rows never expire. A test demands that every table is listed here or above. */
export const lastingTables: readonly string[] = [
  'schema_migrations',
  'client_hash_key',
  'client_progress',
  'network_prefixes',
  'stages',
  'stage_servings',
  'controller_leases',
];

/** Sets the TTL of each table that does not have the configured one yet. */
export async function applyRetention(
  store: Store,
  retentionMs: { readonly raw: number; readonly rollups: number },
): Promise<void> {
  const tables = await store.rows<{ name: string; engine_full: string }>(
    "SELECT name, engine_full FROM system.tables WHERE database = currentDatabase() AND engine LIKE '%MergeTree'",
  );
  for (const { name, engine_full } of tables) {
    for (const kind of ['raw', 'rollups'] as const) {
      // On a cluster, the rows of a sharded table are in NAME_local.
      const column = expiringTables[kind][name.replace(/_local$/, '')];
      const ttl = `TTL toDateTime(${column}) + toIntervalDay(${retentionMs[kind] / dayMs})`;
      if (column && !engine_full.includes(ttl)) await store.run(`ALTER TABLE ${name} MODIFY ${ttl}`);
    }
  }
}
