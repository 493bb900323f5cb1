-- The edges and days whose records have grown by half since they were last judged.
SELECT edge, day, seen.records AS records
FROM (
    SELECT edge, toDate(minute) AS day, sum(arrivals.records) AS records
    FROM arrivals
    WHERE arrived >= toDateTime(greatest(0, arrayMin({days:Array(UInt32)}) - 86400))
        AND has({days:Array(UInt32)}, toUInt32(toStartOfDay(minute)))
    GROUP BY edge, day
) AS seen
LEFT JOIN (SELECT edge, day, max(records) AS judged FROM edge_paths GROUP BY edge, day) AS paths USING (edge, day)
WHERE seen.records >= 1.5 * judged
ORDER BY day, edge
