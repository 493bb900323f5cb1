-- Builds hours of `clients_hourly` and `countries_hourly` from the newest build of each hour.
INSERT INTO traffic_segments
SELECT period, {build:UInt64}, experiment, stage, arm, source, by_country, own_family, own_network, own_country,
  outcome, failure_reason, resumed, total, histogram.1, histogram.2, unused
FROM (
  SELECT period, experiment, stage, arm, source, by_country,
    if(by_country, '', client_family) AS own_family, if(by_country, '', network) AS own_network,
    if(by_country, country, '') AS own_country, outcome, failure_reason, resumed,
    sum(connections) AS total, sumMap(time_bins, time_counts) AS histogram, sum(without_request) AS unused
  FROM traffic_hours ARRAY JOIN [false, true] AS by_country
  WHERE period >= toDateTime({from:UInt32}) AND period < toDateTime({to:UInt32}) AND (period, build) GLOBAL IN (
    SELECT period, max(build) FROM traffic_hours
    WHERE period >= toDateTime({from:UInt32}) AND period < toDateTime({to:UInt32})
    GROUP BY period
  )
  GROUP BY period, experiment, stage, arm, source, by_country, own_family, own_network, own_country, outcome, failure_reason, resumed
)
