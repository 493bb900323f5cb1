-- What each edge has said that it served in each stage, the oldest first. The order is that of arrival, by the store's
-- clock, since an edge's own may be wrong.
SELECT
    stage, edge, served,
    toUnixTimestamp64Milli(min(first_arrived)) AS firstMs,
    toUnixTimestamp64Milli(max(last_arrived)) AS lastMs
FROM stage_servings
WHERE experiment = {experiment:String}
GROUP BY stage, edge, served
ORDER BY lastMs, max(last_seen)
