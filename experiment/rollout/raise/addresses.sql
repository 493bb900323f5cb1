-- For each edge that has had visitors within an hour, how many of its newest ClientHellos came from each address.
SELECT edge, groupArray(connections) AS counts
FROM (
    SELECT edge, count() AS connections, max(time) AS newest
    FROM (
        SELECT edge, client_id, time
        FROM handshakes
        WHERE time > now64(3) - toIntervalSecond({seconds:UInt32})
            AND experiment IN {names:Array(String)} AND (experiment = {experiment:String} OR edge IN {edges:Array(String)})
            AND source = 'visitor' AND ja4 IS NOT NULL AND ifNull(arm, '') != 'excluded'
        ORDER BY time DESC
        LIMIT {most:UInt32} BY edge
    )
    GROUP BY edge, client_id
)
GROUP BY edge
HAVING max(newest) > now64(3) - INTERVAL 1 HOUR
ORDER BY edge
