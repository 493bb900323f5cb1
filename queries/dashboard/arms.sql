-- The arms that an experiment has had beside control. The first is the one that last had the most clients.
SELECT arm
FROM (
    SELECT arm, time, percents[arm] AS percent
    FROM rollout_history ARRAY JOIN mapKeys(percents) AS arm
    WHERE experiment = {experiment:String}
    UNION ALL
    SELECT DISTINCT assumeNotNull(toString(arm)), toDateTime64(0, 3, 'UTC'), 0.01
    FROM handshakes_daily
    WHERE experiment = {experiment:String} AND source = 'visitor' AND arm IS NOT NULL
)
WHERE arm NOT IN ('control', 'excluded')
GROUP BY arm
ORDER BY maxIf((time, percent), percent > 0) DESC, arm
