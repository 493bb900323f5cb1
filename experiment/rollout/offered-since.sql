-- When one of these edges last changed the arm's certificates or TLS settings, in ms, under any of these names.
-- It is 0 if none has in the last so many seconds.
SELECT toUnixTimestamp64Milli(max(changed)) AS ms
FROM (
    SELECT greatest(argMax(first_seen, last_seen), arraySort(groupArray(last_seen))[-2]) AS changed
    FROM (
        SELECT
            edge, JSONExtractString(payload, 'served', 'arms', {arm:String}, 'id') AS offer,
            min(time) AS first_seen, max(time) AS last_seen
        FROM edge_events
        WHERE type = 'heartbeat' AND time > now64(3) - toIntervalSecond({seconds:UInt32})
            AND edge IN {edges:Array(String)} AND JSONExtractString(payload, 'experiment') IN {names:Array(String)}
        GROUP BY edge, offer
    )
    GROUP BY edge
    HAVING count() > 1
)
