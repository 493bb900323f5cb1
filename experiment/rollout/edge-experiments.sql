-- The experiments that each edge has reported in the last so many seconds, with its first and last heartbeat of each.
SELECT edge, JSONExtractString(payload, 'experiment') AS experiment,
    toUnixTimestamp64Milli(min(time)) AS firstMs, toUnixTimestamp64Milli(max(time)) AS lastMs
FROM edge_events
WHERE type = 'heartbeat' AND time > now64(3) - toIntervalSecond({seconds:UInt32})
GROUP BY edge, experiment
