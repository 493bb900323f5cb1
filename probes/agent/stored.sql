-- The edge's records of the connections that probes have loaded pages on since a time.
WITH fromUnixTimestamp64Milli({since:Int64}) AS since
SELECT connection_id, resumed
FROM handshakes
WHERE time >= since AND source = 'probe' AND connection_id GLOBAL IN (
    SELECT connection_id FROM page_loads WHERE time >= since AND source = 'probe'
)
