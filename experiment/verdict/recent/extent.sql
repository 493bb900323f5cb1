-- The first minute with records in a range, and the minute from which the newest {most} records date.
SELECT count() AS minutes, toUInt32(min(minute)) * 1000 AS firstMs,
  toUInt32(minIf(minute, later < {most:UInt32})) * 1000 AS recentMs
FROM (
  SELECT minute, sum(records) OVER (ORDER BY minute DESC) - records AS later
  FROM (
    SELECT minute, sum(compared) AS records FROM rollup_minutes
    WHERE experiment = {experiment:String} AND compared > 0
      AND minute >= toDateTime(intDiv({fromMs:Int64}, 1000)) AND minute <= toDateTime(intDiv({toMs:Int64}, 1000))
    GROUP BY minute
  )
)
