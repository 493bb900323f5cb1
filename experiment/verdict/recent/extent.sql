-- The first minute with records in a range, and the minute from which the newest {most} records date.
-- With them, the edges that were last found to be behind a balancer.
SELECT count() AS minutes, toUInt32(min(minute)) * 1000 AS firstMs,
  toUInt32(minIf(minute, later < {most:UInt32})) * 1000 AS recentMs,
  (
    SELECT groupArray(edge) FROM (SELECT edge FROM edge_paths GROUP BY edge HAVING argMax(is_behind_balancer, (day, records)))
  ) AS balanced
FROM (
  SELECT minute, sum(records) OVER (ORDER BY minute DESC) - records AS later
  FROM (
    SELECT minute, sum(compared) AS records FROM rollup_minutes
    WHERE experiment = {experiment:String} AND compared > 0
      AND minute >= toDateTime(intDiv({fromMs:Int64}, 1000)) AND minute <= toDateTime(intDiv({toMs:Int64}, 1000))
    GROUP BY minute
  )
)
