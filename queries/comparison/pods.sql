-- The newest report of each edge that has not ended.
SELECT edge, dateDiff('millisecond', max(time), now64(3)) AS age_ms, argMax(payload, time) AS report
FROM edge_events
WHERE type IN ('heartbeat', 'unsplit', 'edge_stopped') AND time > now64(3) - toIntervalMillisecond({withinMs:UInt64})
    AND JSONExtractString(payload, 'experiment') = {experiment:String}
GROUP BY edge
HAVING argMax(type, time) != 'edge_stopped'
ORDER BY edge
