SELECT
    edge,
    max(time) AS last_seen,
    -- Below zero if the edge's clock is ahead of the store's.
    dateDiff('millisecond', last_seen, now64(3)) AS age_ms,
    toBool(argMax(type, time) = 'edge_stopped') AS stopped,
    argMaxIf(JSONExtractRaw(payload, 'percents'), time, type = 'heartbeat') AS split,
    toBool(argMaxIf(JSONExtractBool(payload, 'module'), time, type = 'heartbeat')) AS module
FROM edge_events
WHERE type IN ('heartbeat', 'edge_stopped') AND time >= now() - INTERVAL 1 DAY
GROUP BY edge
ORDER BY edge
