-- Builds days of `handshakes_daily` from the newest build of each hour.
INSERT INTO traffic_days
SELECT day, {build:UInt64}, experiment, stage, arm, source, client_family, network, country, outcome, failure_reason, resumed, total, histogram.1, histogram.2, unused
FROM (
  SELECT toStartOfDay(period) AS day, experiment, stage, arm, source, client_family, network, country, outcome, failure_reason, resumed,
  sum(connections) AS total, sumMap(time_bins, time_counts) AS histogram,
  if(count(without_request) = count(), sum(without_request), NULL) AS unused
  FROM traffic_hours
  WHERE (period, build) GLOBAL IN (
    SELECT period, max(build) FROM traffic_hours
    WHERE period >= toDateTime({from:UInt32}) AND period < toDateTime({to:UInt32})
    GROUP BY period
  )
  GROUP BY day, experiment, stage, arm, source, client_family, network, country, outcome, failure_reason, resumed
)
