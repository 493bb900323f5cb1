-- Builds hours of `totals_hourly` from the newest build of each hour.
INSERT INTO traffic_totals
SELECT period, {build:UInt64}, experiment, stage, arm, source, outcome, failure_reason, resumed, total, histogram.1, histogram.2, unused
FROM (
  SELECT period, experiment, stage, arm, source, outcome, failure_reason, resumed,
    sum(connections) AS total, sumMap(time_bins, time_counts) AS histogram, sum(without_request) AS unused
  FROM traffic_hours
  WHERE period >= toDateTime({from:UInt32}) AND period < toDateTime({to:UInt32}) AND (period, build) GLOBAL IN (
    SELECT period, max(build) FROM traffic_hours
    WHERE period >= toDateTime({from:UInt32}) AND period < toDateTime({to:UInt32})
    GROUP BY period
  )
  GROUP BY period, experiment, stage, arm, source, outcome, failure_reason, resumed
)
