-- The browsers' recent handshakes.
SELECT region, target, journey, browser, network, device, arm, intended_resumed AS resumed,
    quantileExactInclusive(0.5)(tls_us) / 1e6 AS seconds
FROM page_loads
WHERE source = 'probe' AND tls_us IS NOT NULL
    AND time >= now() - INTERVAL {minutes:UInt32} MINUTE AND time <= now() + INTERVAL 5 MINUTE
GROUP BY ALL
LIMIT {most:UInt32}
