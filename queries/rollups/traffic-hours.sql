-- Builds hours of `handshakes_hourly` from raw rows.
INSERT INTO traffic_hours
SELECT period, {build:UInt64},
  experiment, stage, arm, source, client_family, network, country, outcome, failure_reason, resumed,
  sum(n), groupArrayIf(bin, is_timed), groupArrayIf(n, is_timed), sum(unused)
FROM (
  SELECT
    toStartOfHour(time) AS period, experiment, stage, arm, source,
    ifNull(client_family, '') AS client_family, ifNull(network, '') AS network, ifNull(country, '') AS country,
    outcome, ifNull(failure_reason, '') AS failure_reason, ifNull(toInt8(resumed), -1) AS resumed,
    handshake_us IS NOT NULL AS is_timed, toUInt16(25 * log(greatest(ifNull(handshake_us, 1), 1))) AS bin,
    count() AS n, countIf(outcome = 'ok' AND NOT had_request) AS unused
  FROM named_connections
  WHERE time >= toDateTime64({from:UInt32}, 6, 'UTC') AND time < toDateTime64({to:UInt32}, 6, 'UTC')
  GROUP BY period, experiment, stage, arm, source, client_family, network, country, outcome, failure_reason, resumed,
    is_timed, bin
)
GROUP BY period, experiment, stage, arm, source, client_family, network, country, outcome, failure_reason, resumed
