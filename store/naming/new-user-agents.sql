-- The strings of these minutes that have not been named on their day by the present rules. The store computes the
-- hash, because a string that is not valid UTF-8 does not come through JSON unchanged.
SELECT user_agent AS text, toString(cityHash64(user_agent)) AS hash
FROM (SELECT DISTINCT user_agent FROM connections WHERE $IN_MINUTES)
WHERE user_agent IS NOT NULL
    AND cityHash64(user_agent) GLOBAL NOT IN (
        SELECT hash FROM user_agents WHERE seen_until >= {day_end:UInt32} AND rules >= {rulesEdition:UInt16}
    )
LIMIT {batchSize:UInt32}
