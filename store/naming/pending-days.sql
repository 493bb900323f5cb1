-- For each day, the minutes that have received rows since a step of naming last ran.
WITH assumeNotNull((SELECT max(arrived) FROM client_progress WHERE step = {step:String})) AS done
SELECT
    groupUniqArray(toUInt32(minute)) AS minutes,
    toUInt32(toStartOfDay(minute)) + 86400 AS day_end,
    sum(arrivals.records) AS records,
    sumIf(arrivals.records, arrived > done) AS unread,
    toUnixTimestamp64Milli(now64(3)) AS now_ms,
    toUnixTimestamp64Milli(done) AS done_ms
FROM arrivals
WHERE arrived > done - toIntervalMillisecond({overlapMs:UInt32})
GROUP BY day_end
ORDER BY day_end
