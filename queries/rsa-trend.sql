-- Can RSA be switched off? The share of clients that need it, period by period.
--
-- It counts the clients that completed a handshake with a ClientHello that rules ECDSA out. Those that reject the ECDSA
-- chain are only in needs-rsa. The 95% interval is Wilson's, and is for a single check.
WITH periods AS (
    SELECT
        toStartOfInterval(toDateTime(time, 'UTC'), toIntervalSecond({step_s:UInt32})) AS period,
        uniqExact(client_id) AS clients,
        uniqExactIf(client_id, NOT ecdsa_capable) AS need_rsa,
        1.96 * sqrt(need_rsa * (clients - need_rsa) / clients + 0.9604) AS spread
    FROM handshakes
    WHERE time >= {from:DateTime64(3, 'UTC')} AND time < {to:DateTime64(3, 'UTC')}
        AND experiment = {experiment:String} AND source = {source:String}
        AND ({client_family:String} = '' OR ifNull(client_family, 'unknown') = {client_family:String})
        AND ({network:String} = '' OR ifNull(network, 'unknown') = {network:String})
        AND ({country:String} = '' OR ifNull(country, 'unknown') = {country:String})
        AND outcome = 'ok' AND ecdsa_capable IS NOT NULL
    GROUP BY period
)
SELECT
    period, clients, need_rsa,
    round(100 * need_rsa / clients, 2) AS percent,
    round(100 * greatest(0, need_rsa + 1.9208 - spread) / (clients + 3.8416), 2) AS percent_low,
    round(100 * (need_rsa + 1.9208 + spread) / (clients + 3.8416), 2) AS percent_high,
    toBool(clients < 30) AS too_small
FROM periods
ORDER BY period
