import { readSql } from '../../model/sql.ts';
import type { PeriodRollup } from './periods.ts';

/** What fills `handshakes_hourly`, `totals_hourly` and `handshakes_daily`. The others are built from the first, so the order matters. */
export const dashboardRollups: PeriodRollup[] = [
  { table: 'traffic_hours', period: 'hour', sql: readSql(import.meta, 'traffic-hours') },
  { table: 'traffic_totals', period: 'hour', sql: readSql(import.meta, 'traffic-totals') },
  { table: 'traffic_days', period: 'day', sql: readSql(import.meta, 'traffic-days') },
];
