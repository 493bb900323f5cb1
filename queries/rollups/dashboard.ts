import { timeWithin } from '../../model/time.ts';
import type { PeriodRollup } from './periods.ts';

const dimensions = 'experiment, stage, arm, source, client_family, network, country, outcome, failure_reason, resumed';

/** What fills `handshakes_hourly` and `handshakes_daily`. The days are built from the hours, so the order matters. */
export const dashboardRollups: PeriodRollup[] = [
  {
    table: 'traffic_hours',
    period: 'hour',
    sql: `
      INSERT INTO traffic_hours
      SELECT period, {build:UInt64}, ${dimensions}, sum(n), groupArrayIf(bin, is_timed), groupArrayIf(n, is_timed)
      FROM (
        SELECT
          toStartOfHour(time) AS period, experiment, stage, arm, source,
          ifNull(client_family, '') AS client_family, ifNull(network, '') AS network, ifNull(country, '') AS country,
          outcome, ifNull(failure_reason, '') AS failure_reason, ifNull(toInt8(resumed), -1) AS resumed,
          handshake_us IS NOT NULL AS is_timed, toUInt16(25 * log(greatest(ifNull(handshake_us, 1), 1))) AS bin,
          count() AS n
        FROM named_connections
        WHERE ${timeWithin('{from:UInt32}', '{to:UInt32}')}
        GROUP BY period, ${dimensions}, is_timed, bin
      )
      GROUP BY period, ${dimensions}`,
  },
  {
    table: 'traffic_days',
    period: 'day',
    sql: `
      INSERT INTO traffic_days
      SELECT day, {build:UInt64}, ${dimensions}, total, histogram.1, histogram.2
      FROM (
        SELECT toStartOfDay(period) AS day, ${dimensions}, sum(connections) AS total, sumMap(time_bins, time_counts) AS histogram
        FROM traffic_hours
        WHERE (period, build) GLOBAL IN (
          SELECT period, max(build) FROM traffic_hours
          WHERE period >= toDateTime({from:UInt32}) AND period < toDateTime({to:UInt32})
          GROUP BY period
        )
        GROUP BY day, ${dimensions}
      )`,
  },
];
