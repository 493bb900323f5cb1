-- Bytes that the edge sent in a handshake, by certificate and key exchange.
--
-- A resumed handshake has no certificate. This describes what was served; to compare arms, group by arm alone.
SELECT
    arm, resumed, cert_key, key_exchange,
    count() AS handshakes,
    quantileExactInclusive(0.5)(handshake_bytes_sent) AS p50_bytes,
    min(handshake_bytes_sent) AS min_bytes,
    max(handshake_bytes_sent) AS max_bytes
FROM handshakes
WHERE time >= {from:DateTime64(3, 'UTC')} AND time < {to:DateTime64(3, 'UTC')}
    AND experiment = {experiment:String} AND source = {source:String}
    AND ({client_family:String} = '' OR ifNull(client_family, 'unknown') = {client_family:String})
    AND ({network:String} = '' OR ifNull(network, 'unknown') = {network:String})
    AND ({country:String} = '' OR ifNull(country, 'unknown') = {country:String})
    AND outcome = 'ok'
GROUP BY arm, resumed, cert_key, key_exchange
ORDER BY arm, handshakes DESC, resumed, cert_key, key_exchange
