// Retention follows the config, so it is applied at every start, not by a migration.
import type { Store } from '../../model/store.ts';

const dayMs = 86_400_000;

/** Sets the TTL of each table whose comment ends in "Retention: raw by COLUMN." or "Retention: rollups by COLUMN." */
export async function applyRetention(
  store: Store,
  retentionMs: { readonly raw: number; readonly rollups: number },
): Promise<void> {
  const tables = await store.rows<{ name: string; comment: string; engine_full: string }>(
    "SELECT name, comment, engine_full FROM system.tables WHERE database = currentDatabase() AND engine LIKE '%MergeTree'",
  );
  for (const { name, comment, engine_full } of tables) {
    const match = /Retention: (raw|rollups) by (\w+)\.$/.exec(comment);
    if (!match) continue;
    const ttl = `TTL toDateTime(${match[2]}) + toIntervalDay(${retentionMs[match[1] as 'raw' | 'rollups'] / dayMs})`;
    if (!engine_full.includes(ttl)) await store.run(`ALTER TABLE ${name} MODIFY ${ttl}`);
  }
}
