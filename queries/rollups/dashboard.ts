import { readSql } from '../../model/sql.ts';
import type { PeriodRollup } from './periods.ts';

/** What fills `handshakes_hourly` and `handshakes_daily`. The days are built from the hours, so the order matters. */
export const dashboardRollups: PeriodRollup[] = [
  { table: 'traffic_hours', period: 'hour', sql: readSql(import.meta, 'traffic-hours') },
  { table: 'traffic_days', period: 'day', sql: readSql(import.meta, 'traffic-days') },
];
