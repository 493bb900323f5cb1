-- The days with hours from before `traffic_segments` begins, the newest first, each with the time up to which it lacks them.
SELECT toUInt32(toStartOfDay(period)) AS `from`, toUInt32(max(period)) + 3600 AS `to` FROM traffic_totals
WHERE period < (SELECT if(count() > 0, toUInt32(min(period)), 4294967295) FROM traffic_segments)
GROUP BY `from` ORDER BY `from` DESC
