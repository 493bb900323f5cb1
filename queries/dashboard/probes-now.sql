-- The latest visits of each site, region and journey. A try that was repeated at once does not count.
SELECT
    target, region, journey,
    max(last) AS last_visit,
    toBool(max(by_agent)) AS has_agent,
    max(gap_s) AS usual_gap_s,
    groupArray(CAST((browser, arm, last, streak, error), 'Tuple(browser Nullable(String), arm Nullable(String), last DateTime64(6, \'UTC\'), failed_in_a_row UInt64, error Nullable(String))')) AS series
FROM (
    SELECT
        target, region, journey, browser, arm,
        max(ended) AS last,
        max(is_agent) AS by_agent,
        arrayReduce('quantileExactOrDefault', arrayPopFront(arrayDifference(arraySort(groupArray(toInt64(ended)))))) AS gap_s,
        arrayFirstIndex(visit -> visit.2, arrayPushBack(arrayReverseSort(groupArray((ended, succeeded))), (last, true))) - 1 AS streak,
        argMaxIf(problem, ended, NOT succeeded) AS error
    FROM (
        SELECT target, region, journey, browser, any(arm) AS arm, max(time) AS ended, min(ok) AS succeeded,
            any(run_id IS NULL) AS is_agent, argMaxIf(error, time, NOT ok) AS problem
        FROM page_loads
        WHERE time >= {from:DateTime64(3, 'UTC')} AND time < {to:DateTime64(3, 'UTC')} AND source = 'probe'
            AND NOT ifNull(retried, false)
            AND ({region:String} = '' OR region = {region:String})
            AND ({target:String} = '' OR target = {target:String})
            AND ({journey:String} = '' OR journey = {journey:String})
        GROUP BY target, region, journey, browser, visit_id
    )
    GROUP BY target, region, journey, browser, arm
)
GROUP BY target, region, journey
ORDER BY target, region, journey
LIMIT 2000
