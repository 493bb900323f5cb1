-- The share of each key-exchange group in each arm, post-quantum ones marked.
--
-- NULL is a handshake whose group is unknown, or that had none, as a resumed one in TLS 1.2.
SELECT
    arm, key_exchange,
    toBool(match(key_exchange, '(?i)ml-?kem|kyber')) AS post_quantum,
    count() AS handshakes,
    uniqExact(client_id) AS clients,
    round(100 * handshakes / sum(handshakes) OVER (PARTITION BY arm), 2) AS percent
FROM handshakes
WHERE time >= {from:DateTime64(3, 'UTC')} AND time < {to:DateTime64(3, 'UTC')}
    AND experiment = {experiment:String} AND source = {source:String}
    AND ({client_family:String} = '' OR ifNull(client_family, 'unknown') = {client_family:String})
    AND ({network:String} = '' OR ifNull(network, 'unknown') = {network:String})
    AND ({country:String} = '' OR ifNull(country, 'unknown') = {country:String})
    AND outcome = 'ok'
GROUP BY arm, key_exchange
ORDER BY arm, handshakes DESC, key_exchange
