-- Handshake times at the edge, by client and arm. A probe is placed by the link that it was given, since a measured
-- RTT could straddle two classes.
SELECT
    h.source AS source,
    h.client_family AS client,
    if(h.source = 'probe', p.link, 'loopback') AS network,
    h.arm AS arm,
    countIf(h.resumed IS DISTINCT FROM true) AS full,
    quantileExactInclusiveOrNullIf(0.5)(h.handshake_us, h.resumed IS DISTINCT FROM true) AS p50_us,
    quantileExactInclusiveOrNullIf(0.95)(h.handshake_us, h.resumed IS DISTINCT FROM true) AS p95_us,
    countIf(h.resumed) AS resumed
FROM handshakes AS h
LEFT JOIN (
    SELECT connection_id, any(if(network_emulated, concat(region, ' (', page_loads.network, ')'), 'loopback')) AS link
    FROM page_loads WHERE source = 'probe' GROUP BY connection_id
) AS p ON p.connection_id = h.connection_id
WHERE h.outcome = 'ok' AND (h.source = 'visitor' OR p.link != '')
GROUP BY source, client, network, arm
ORDER BY source, client, network, arm
