import { readSql } from '../../model/sql.ts';
import type { Store } from '../../model/store.ts';
import { freshReplicas, type RefreshOptions, storeTimeMs } from './pacing.ts';
import { type PeriodRollup, refreshPeriods } from './periods.ts';

const segmentsSql = readSql(import.meta, 'traffic-segments');
const unfilledSql = readSql(import.meta, 'unfilled-days');

/** What fills the hourly and daily views. The others are built from the first, so the order matters. */
const dashboardRollups: PeriodRollup[] = [
  { table: 'traffic_hours', period: 'hour', sql: readSql(import.meta, 'traffic-hours') },
  { table: 'traffic_segments', period: 'hour', sql: segmentsSql },
  { table: 'traffic_totals', period: 'hour', sql: readSql(import.meta, 'traffic-totals') },
  { table: 'traffic_days', period: 'day', sql: readSql(import.meta, 'traffic-days') },
];

export const refreshDashboard = (store: Store, options: RefreshOptions): Promise<void> =>
  refreshPeriods(store, dashboardRollups, options);

/**
 * After an upgrade, adds the hours whose raw rows are gone, which `refreshDashboard` leaves alone. It must follow that,
 * since a reader takes every hour after the table's first to be there.
 */
export async function fillOlderSegments(store: Store, signal?: AbortSignal): Promise<void> {
  for (const day of await store.rows<{ from: number; to: number }>(unfilledSql, {}, { signal })) {
    await store.run(segmentsSql, { ...day, build: await storeTimeMs(store) }, { signal, settings: freshReplicas });
  }
}
