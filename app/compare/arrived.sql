-- How many of a region's visits since a time are stored, and how many of their connections.
WITH fromUnixTimestamp64Milli({since:Int64}) AS since, loaded AS (
    SELECT visit_id, connection_id FROM page_loads WHERE time >= since AND source = 'probe' AND region = {region:String}
)
SELECT (SELECT uniqExact(visit_id) FROM loaded) AS visits, count() AS connections
FROM handshakes
WHERE time >= since AND source = 'probe' AND connection_id GLOBAL IN (SELECT connection_id FROM loaded)
