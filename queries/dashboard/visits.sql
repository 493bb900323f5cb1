-- A visit fails if any of its pages does. Its time is that of its pages' loads together.
SELECT
    toStartOfInterval(toDateTime(started, 'UTC'), toIntervalSecond({step_s:UInt32})) AS start,
    target, region, journey,
    count() AS visits,
    countIf(NOT succeeded) AS failed,
    round(quantileExactInclusiveOrNullIf(0.5)(total_us, succeeded) / 1000, 1) AS load_p50_ms
FROM (
    SELECT target, region, journey, min(time) AS started, min(ok) AS succeeded, sum(load_us) AS total_us
    FROM page_loads
    WHERE time >= {from:DateTime64(3, 'UTC')} AND time < {to:DateTime64(3, 'UTC')} AND source = 'probe'
        AND ({region:String} = '' OR region = {region:String})
        AND ({target:String} = '' OR target = {target:String})
        AND ({journey:String} = '' OR journey = {journey:String})
    GROUP BY target, region, journey, visit_id
)
GROUP BY start, target, region, journey
ORDER BY start, target, region, journey
