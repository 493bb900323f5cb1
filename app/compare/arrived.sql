-- How many of a region's visits since a time are stored, and how many of their first connections.
WITH fromUnixTimestamp64Milli({since:Int64}) AS since, first_pages AS (
    SELECT connection_id FROM page_loads
    WHERE time >= since AND source = 'probe' AND region = {region:String} AND page_index = 0
)
SELECT (SELECT count() FROM first_pages) AS visits, count() AS connections
FROM handshakes
WHERE time >= since AND source = 'probe' AND connection_id GLOBAL IN (SELECT connection_id FROM first_pages)
