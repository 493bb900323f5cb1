-- The share of probe visits that succeeded, by region, journey and site.
--
-- A visit fails if any of its pages does. The 95% interval is Wilson's, and is for a single check.
WITH per_visit AS (
    SELECT region, journey, target, min(time) AS started, min(ok) AS succeeded, anyIf(error, NOT ok) AS problem
    FROM page_loads
    WHERE time >= {from:DateTime64(3, 'UTC')} AND time < {to:DateTime64(3, 'UTC')}
        AND source = 'probe'
        AND ({region:String} = '' OR region = {region:String})
    GROUP BY region, journey, target, visit_id
), counted AS (
    SELECT
        region, journey, target,
        count() AS visits,
        countIf(succeeded) AS good,
        1.96 * sqrt(good * (visits - good) / visits + 0.9604) AS spread,
        toDateTime(max(started), 'UTC') AS last_visit,
        argMaxIf(problem, started, NOT succeeded) AS last_error
    FROM per_visit
    GROUP BY region, journey, target
)
SELECT
    region, journey, visits, visits - good AS failed,
    round(100 * good / visits, 2) AS percent,
    round(100 * greatest(0, good + 1.9208 - spread) / (visits + 3.8416), 2) AS percent_low,
    round(100 * (good + 1.9208 + spread) / (visits + 3.8416), 2) AS percent_high,
    toBool(visits < 30) AS too_small,
    last_visit, last_error, target
FROM counted
ORDER BY region, journey, target
