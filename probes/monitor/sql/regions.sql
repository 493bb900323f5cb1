-- When each region last reported. The number of five-minute slots tells an agent from a run of `probe --once`.
SELECT region, toUnixTimestamp(max(time)) AS seen, uniqExact(toStartOfFiveMinutes(time)) AS slots
FROM pages
WHERE source = 'probe' AND region IS NOT NULL
    AND time >= now() - INTERVAL 1 DAY AND time <= now() + INTERVAL 5 MINUTE
GROUP BY region
ORDER BY slots DESC
LIMIT {most:UInt32}
