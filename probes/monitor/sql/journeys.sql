-- Whether the latest visit of each series succeeded. A try that was repeated does not count, and a series that has
-- failed only in one run of `probe --once` or `compare` is left out: someone was trying something, and has seen it.
SELECT region, target, journey, browser, network, device, arm,
    argMax(succeeded, ended) AS success, argMax(ifNull(failing, ''), ended) AS step
FROM (
    SELECT region, target, journey, browser, network, device, arm,
        min(ok) AS succeeded, max(time) AS ended, max(failed_step) AS failing, any(run_id) AS run
    FROM page_loads
    WHERE source = 'probe' AND NOT ifNull(retried, false)
        AND time >= now() - INTERVAL {minutes:UInt32} MINUTE AND time <= now() + INTERVAL 5 MINUTE
    GROUP BY region, target, journey, browser, network, device, arm, visit_id
)
GROUP BY ALL
HAVING success OR countIf(NOT succeeded AND run IS NULL) > 0 OR uniqExactIf(run, NOT succeeded) > 1
ORDER BY success
LIMIT {most:UInt32}
