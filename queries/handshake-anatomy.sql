-- Where a handshake's time goes: the edge's own work, round trips, and the rest.
--
-- The edge's part runs from the ClientHello to its first flight written. A handshake takes one round trip, or two
-- after a HelloRetryRequest, each as long as the connection's first. The rest is transfer and the client's work.
-- Each is a median, so the parts need not add up to the whole. A part that is not known for a handshake leaves it
-- out: `measured` counts those with all three. Behind a balancer that ends TCP, the visitor's round trip is not known.
-- Stages are pooled, so this describes each arm; `verdict` compares them.
WITH if(network IS NULL, NULL, toInt64(first_rtt_us) * (1 + toUInt8(hello_retry))) AS round_trips_us,
    toInt64(handshake_us) - edge_us - round_trips_us AS rest_us
SELECT
    arm, resumed,
    count() AS handshakes,
    count(rest_us) AS measured,
    round(quantileExactInclusive(0.5)(handshake_us) / 1000, 3) AS p50_ms,
    round(quantileExactInclusive(0.5)(edge_us) / 1000, 3) AS edge_p50_ms,
    round(quantileExactInclusive(0.5)(round_trips_us) / 1000, 3) AS round_trips_p50_ms,
    round(quantileExactInclusive(0.5)(rest_us) / 1000, 3) AS rest_p50_ms,
    toBool(uniqExact(client_id) < 30) AS too_small
FROM handshakes
WHERE time >= {from:DateTime64(3, 'UTC')} AND time < {to:DateTime64(3, 'UTC')}
    AND experiment = {experiment:String} AND source = {source:String}
    AND ({client_family:String} = '' OR ifNull(client_family, 'unknown') = {client_family:String})
    AND ({network:String} = '' OR ifNull(network, 'unknown') = {network:String})
    AND ({country:String} = '' OR ifNull(country, 'unknown') = {country:String})
    AND outcome = 'ok'
    AND ({handshakes:String} = 'all' OR resumed = ({handshakes:String} = 'resumed'))
GROUP BY arm, resumed
ORDER BY resumed, arm
