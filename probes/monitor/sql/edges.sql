-- The newest heartbeat of each edge, with its vitals unless they are stale.
SELECT edge, toUnixTimestamp(max(time)) AS seen,
    if(max(time) >= now() - INTERVAL 2 MINUTE, argMax(payload, time), '') AS said
FROM events
WHERE type = 'heartbeat' AND time >= now() - INTERVAL 1 DAY AND time <= now() + INTERVAL 5 MINUTE
GROUP BY edge
LIMIT {most:UInt32}
