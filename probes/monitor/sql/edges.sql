-- The newest heartbeat of each edge.
SELECT edge, toUnixTimestamp(max(time)) AS seen
FROM events
WHERE type = 'heartbeat' AND time >= now() - INTERVAL 1 DAY AND time <= now() + INTERVAL 5 MINUTE
GROUP BY edge
LIMIT {most:UInt32}
