-- Visitors by what their ClientHello would get in the arm with ECDSA: in all, for each outlook, and for each kind of
-- client that would not get ECDSA. The counts are sketches, so that a busy site takes bounded memory.
SELECT
    toUInt8(grouping(outlook) + grouping(ja4)) AS depth,
    ifNull(ecdsa_outlook, 'unknown') AS outlook, client_family, ja4,
    uniqCombined64(17)(client_id) AS clients,
    uniqCombined64If(17)(client_id, had_request) AS with_request
FROM handshakes
WHERE time >= fromUnixTimestamp64Milli({fromMs:Int64})
    AND experiment IN {names:Array(String)} AND (experiment = {experiment:String}
        OR edge IN {edges:Array(String)} AND time >= fromUnixTimestamp64Milli({offeredMs:Int64}))
    AND source = 'visitor' AND outcome != 'not_tls' AND arm != 'excluded'
GROUP BY GROUPING SETS ((), (outlook), (outlook, client_family, ja4))
HAVING depth > 0 OR outlook IN ('breaks', 'rsa', 'steered')
ORDER BY depth DESC, clients DESC, client_family, ja4
LIMIT {most:UInt32} BY depth, outlook
