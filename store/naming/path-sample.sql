-- How much of a handshake one edge's first round trip accounts for, among a sample of a day's visitors.
SELECT
    count() AS clients,
    quantileExact(0.75)(hop) AS hop_us,
    quantilesExact(0.1, 0.5)(rest) AS rest_us,
    (
        SELECT toUInt8(argMax(is_behind_balancer, (day, records))) FROM edge_paths
        WHERE edge = {edge:String} AND day <= {day:Date}
    ) AS before
FROM (
    SELECT min(assumeNotNull(first_rtt_us)) AS hop, min(toInt64(assumeNotNull(handshake_us)) - assumeNotNull(first_rtt_us)) AS rest
    FROM connections
    WHERE toDate(time) = {day:Date} AND edge = {edge:String} AND source = 'visitor'
        AND client_id % {one_in:UInt32} = 0 AND handshake_us IS NOT NULL AND first_rtt_us IS NOT NULL
    GROUP BY client_id
)
