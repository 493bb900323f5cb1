-- Visitors' completed handshakes, by what decides their cost to the server
SELECT
    tls_version,
    key_exchange,
    resumed,
    ecdsa_capable,
    count() AS connections,
    toUnixTimestamp64Milli(min(time)) AS first_ms,
    toUnixTimestamp64Milli(max(time)) AS last_ms
FROM handshakes
WHERE source = 'visitor' AND outcome = 'ok' AND time >= {from:DateTime64(3, 'UTC')}
GROUP BY ALL
ORDER BY connections DESC
