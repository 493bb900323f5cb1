-- A row if any address has failed over the certificate {fewest} times lately. If none has, locked-out.sql is spared.
SELECT 1 FROM connections
WHERE failure_kind IN ('certificate', 'negotiation') AND time >= fromUnixTimestamp64Milli({fromMs:Int64})
GROUP BY client_id HAVING count() >= {fewest:UInt32} LIMIT 1
