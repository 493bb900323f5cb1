-- The days with hours before the first that `traffic_segments` has whole, the newest first, and where those hours end.
SELECT toUInt32(toStartOfDay(period)) AS `from`, toUInt32(max(period)) + 3600 AS `to` FROM traffic_totals
WHERE period < (SELECT ifNull(minOrNull(toUInt32(period)), 4294967295) FROM rollup_builds WHERE rollup = 'traffic_segments')
GROUP BY `from` ORDER BY `from` DESC
