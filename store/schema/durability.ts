// An edge deletes its records once the store has acknowledged them. By default ClickHouse acknowledges rows that are
// only in the page cache, which a power failure loses.
import type { Store } from '../../model/store.ts';

/** A merge or a mutation is synced too, since the parts that it replaces are then deleted. */
const settings = 'fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1';

/**
 * The statements that make each of firstflight's tables sync its writes. Rollups are among them, or a crash could keep
 * the record of a build and lose its rows. ClickHouse Cloud's Shared tables write straight to object storage.
 */
export async function durabilityStatements(store: Store): Promise<string[]> {
  const tables = await store.rows<{ name: string }>(
    `SELECT name FROM system.tables
     WHERE database = currentDatabase() AND engine LIKE '%MergeTree' AND engine NOT LIKE 'Shared%'
       AND match(comment, 'Retention: (raw|rollups) by|Kept for ever') AND position(engine_full, {settings:String}) = 0`,
    { settings },
  );
  return tables.map(({ name }) => `ALTER TABLE ${name} MODIFY SETTING ${settings}`);
}
