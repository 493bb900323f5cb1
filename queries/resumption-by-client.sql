-- The share of handshakes that were resumed, by client type and arm.
--
-- Handshakes that the edge could not classify are counted apart, and left out of the share.
SELECT
    client_family, arm,
    uniqExact(client_id) AS clients,
    countIf(resumed = false) AS full_handshakes,
    countIf(resumed = true) AS resumed_handshakes,
    countIf(resumed IS NULL) AS unknown,
    round(100 * resumed_handshakes / nullIf(full_handshakes + resumed_handshakes, 0), 2) AS resumed_percent,
    toBool(clients < 30) AS too_small
FROM handshakes
WHERE time >= {from:DateTime64(3, 'UTC')} AND time < {to:DateTime64(3, 'UTC')}
    AND experiment = {experiment:String} AND source = {source:String}
    AND ({client_family:String} = '' OR ifNull(client_family, 'unknown') = {client_family:String})
    AND ({network:String} = '' OR ifNull(network, 'unknown') = {network:String})
    AND ({country:String} = '' OR ifNull(country, 'unknown') = {country:String})
    AND outcome = 'ok'
GROUP BY client_family, arm
ORDER BY sum(count()) OVER (PARTITION BY client_family) DESC, client_family, arm
