-- Recent visitors, by whether any of their handshakes was completed. A busy scanner counts once.
SELECT arm, countIf(got_in) AS served, countIf(NOT got_in) AS failed
FROM (
    SELECT arm, max(outcome = 'ok') AS got_in
    FROM connections
    WHERE source = 'visitor' AND outcome != 'not_tls'
        AND time >= now() - INTERVAL {minutes:UInt32} MINUTE AND time <= now() + INTERVAL 5 MINUTE
    GROUP BY arm, client_id
)
GROUP BY arm
LIMIT {most:UInt32}
