-- Edge time and bytes that each arm has saved so far, against what control would have spent.
--
-- Only full handshakes carry a certificate. They are grouped by stage and JA4, and each group's median is set against
-- control's for the same stage and JA4. Where control has none, as at 100%, it is set against control's for that JA4 in
-- any stage, or else for all. Medians keep a stalled edge from passing for a saving. A cost is negative. Time is
-- counted for the `timed` handshakes, those with edge_us. These are estimates with no interval.
WITH groups AS (
    SELECT
        stage, ja4, arm,
        arm = 'control' AS is_control,
        count() AS total,
        countIf(startsWith(cert_key, 'ECDSA')) AS with_ecdsa,
        uniqExactState(client_id) AS visitors,
        count(edge_us) AS with_time,
        quantileExactInclusive(0.5)(edge_us) AS us,
        count(handshake_bytes_sent) AS with_bytes,
        quantileExactInclusive(0.5)(handshake_bytes_sent) AS bytes
    FROM handshakes
    WHERE time >= {from:DateTime64(3, 'UTC')} AND time < {to:DateTime64(3, 'UTC')}
        AND experiment = {experiment:String} AND source = {source:String}
        AND ({client_family:String} = '' OR ifNull(client_family, 'unknown') = {client_family:String})
        AND ({network:String} = '' OR ifNull(network, 'unknown') = {network:String})
        AND ({country:String} = '' OR ifNull(country, 'unknown') = {country:String})
        AND outcome = 'ok' AND NOT resumed AND arm != 'excluded'
    GROUP BY stage, ja4, arm
), against_control AS (
    SELECT
        *,
        if(is_control, with_time, 0) AS time_weight,
        if(is_control, with_bytes, 0) AS bytes_weight,
        coalesce(
            sum(us * time_weight) OVER same / nullIf(sum(time_weight) OVER same, 0),
            sum(us * time_weight) OVER alike / nullIf(sum(time_weight) OVER alike, 0),
            sum(us * time_weight) OVER () / nullIf(sum(time_weight) OVER (), 0)
        ) - us AS saved_us,
        coalesce(
            sum(bytes * bytes_weight) OVER same / nullIf(sum(bytes_weight) OVER same, 0),
            sum(bytes * bytes_weight) OVER alike / nullIf(sum(bytes_weight) OVER alike, 0),
            sum(bytes * bytes_weight) OVER () / nullIf(sum(bytes_weight) OVER (), 0)
        ) - bytes AS saved_bytes,
        sum(bytes_weight) OVER () AS in_control
    FROM groups
    WINDOW same AS (PARTITION BY stage, ja4), alike AS (PARTITION BY ja4)
)
SELECT
    arm,
    sum(total) AS full_handshakes,
    sum(with_ecdsa) AS ecdsa_handshakes,
    sum(with_time) AS timed,
    round(sum(saved_us * with_time) / nullIf(timed, 0) / 1000, 3) AS edge_ms_saved_each,
    round(sum(saved_us * with_time) / 1e6, 3) AS edge_seconds_saved,
    round(sum(saved_bytes * with_bytes) / nullIf(sum(with_bytes), 0)) AS bytes_saved_each,
    round(sum(saved_bytes * with_bytes)) AS bytes_saved,
    toBool(least(uniqExactMerge(visitors), any(in_control)) < 30) AS too_small
FROM against_control
WHERE NOT is_control
GROUP BY arm
ORDER BY arm
