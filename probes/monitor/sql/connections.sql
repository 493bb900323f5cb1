-- Visitors' recent connections.
SELECT arm, toString(outcome) AS result, resumed, count() AS connections,
    quantileExactInclusive(0.5)(handshake_us) / 1e6 AS median, quantileExactInclusive(0.95)(handshake_us) / 1e6 AS p95
FROM connections FINAL
WHERE source = 'visitor' AND time >= now() - INTERVAL {minutes:UInt32} MINUTE AND time <= now() + INTERVAL 5 MINUTE
GROUP BY ALL
LIMIT {most:UInt32}
