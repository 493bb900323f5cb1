-- The records that each minute of one stage has received, and when the last of them came.
SELECT toUInt32(m.minute) AS minute, sum(compared) AS records, toUnixTimestamp64Milli(max(arrived)) AS arrivedMs
FROM rollup_minutes AS m
WHERE experiment = {experiment:String} AND stage = {stage:UInt64} AND compared > 0
  AND m.minute >= toDateTime({horizon:UInt32}) AND m.minute <= {latest:UInt32}
GROUP BY minute ORDER BY minute
