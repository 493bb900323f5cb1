-- The clients whose ClientHello is known, and those of them with one that would fail in the arm, by family. A client
-- that was last seen in experiment.exclude is left out.
SELECT family, count() AS clients, countIf(breaks) AS breaking
FROM (
    SELECT
        max(assumeNotNull(ecdsa_outlook) = 'breaks') AS breaks,
        if(breaks, ifNull(anyIf(coalesce(client_family, ja4), ecdsa_outlook = 'breaks'), 'unnamed'), '') AS family
    FROM handshakes
    WHERE time > now64(3) - toIntervalSecond({seconds:UInt32}) AND time >= fromUnixTimestamp64Milli({offeredMs:Int64})
        AND experiment IN {names:Array(String)} AND (experiment = {experiment:String} OR edge IN {edges:Array(String)})
        AND source = 'visitor' AND ecdsa_outlook IS NOT NULL
    GROUP BY client_id
    HAVING argMax(ifNull(arm, ''), time) != 'excluded'
)
GROUP BY family
ORDER BY breaking DESC, family
