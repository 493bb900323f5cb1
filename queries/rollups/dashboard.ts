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
 * since a reader takes every hour after the first that is built to be there. False if it ran out of time.
 */
export async function fillOlderSegments(store: Store, withinMs: number, signal?: AbortSignal): Promise<boolean> {
  const began = performance.now();
  const days = await store.rows<{ from: number; to: number }>(unfilledSql, {}, { signal });
  for (const day of days) {
    const build = await storeTimeMs(store);
    await store.run(segmentsSql, { ...day, build }, { signal, settings: freshReplicas });
    // Written last: a day that is cut short is done again.
    await store.insert('rollup_builds', [{ rollup: 'traffic_segments', period: day.from, build }]);
    if (performance.now() - began >= withinMs) return day === days.at(-1);
  }
  return true;
}
