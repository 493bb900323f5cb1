-- The distribution of handshake times in each stage and arm.
--
-- Each bin is about 26% wider than the one before: ten to a decade. Stages are kept apart, since each has its own
-- split and its own traffic.
WITH bins AS (
    SELECT
        stage, arm, floor(10 * log10(greatest(handshake_us, 1)) + 1e-9) AS bin,
        count() AS handshakes, min(time) AS earliest
    FROM handshakes
    WHERE time >= {from:DateTime64(3, 'UTC')} AND time < {to:DateTime64(3, 'UTC')}
        AND experiment = {experiment:String} AND source = {source:String}
        AND ({client_family:String} = '' OR ifNull(client_family, 'unknown') = {client_family:String})
        AND ({network:String} = '' OR ifNull(network, 'unknown') = {network:String})
        AND ({country:String} = '' OR ifNull(country, 'unknown') = {country:String})
        AND handshake_us IS NOT NULL
        AND ({handshakes:String} = 'all' OR resumed = ({handshakes:String} = 'resumed'))
    GROUP BY stage, arm, bin
)
SELECT
    stage, arm,
    round(exp10(bin / 10) / 1000, 3) AS from_ms,
    round(exp10((bin + 1) / 10) / 1000, 3) AS to_ms,
    handshakes,
    round(100 * handshakes / sum(handshakes) OVER whole, 2) AS percent,
    round(100 * sum(handshakes) OVER so_far / sum(handshakes) OVER whole, 2) AS cumulative_percent
FROM bins
WINDOW whole AS (PARTITION BY stage, arm), so_far AS (PARTITION BY stage, arm ORDER BY bin)
ORDER BY min(earliest) OVER (PARTITION BY stage), stage, arm, bin
