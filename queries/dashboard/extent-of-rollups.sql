-- How many connections the hourly rollup has in a range, and from when to when. With them, the hour back to which
-- `traffic_segments` has been filled.
SELECT sum(connections) AS total, min(period) AS first, max(period) + 3600 AS last,
  (SELECT minOrNull(period) FROM rollup_builds WHERE rollup = 'traffic_segments') AS filled
FROM totals_hourly
WHERE period >= {from:DateTime64(3, 'UTC')} AND period < {to:DateTime64(3, 'UTC')}
  AND experiment = {experiment:String} AND source = {source:String}
