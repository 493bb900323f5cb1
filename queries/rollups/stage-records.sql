-- The records that each stage has received, and when the last of them came; the most recent stage first.
SELECT experiment, stage, sum(compared) AS records, toUnixTimestamp64Milli(max(arrived)) AS arrivedMs
FROM rollup_minutes
WHERE compared > 0 AND {experiment:String} IN ('', experiment) AND minute <= {latest:UInt32}
GROUP BY experiment, stage ORDER BY max(minute) DESC
