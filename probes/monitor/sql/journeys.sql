-- Whether the latest visit of each series succeeded.
SELECT region, target, journey, browser, network, device, arm, argMax(succeeded, ended) AS success
FROM (
    SELECT region, target, journey, browser, network, device, arm, min(ok) AS succeeded, max(time) AS ended
    FROM page_loads
    WHERE source = 'probe' AND time >= now() - INTERVAL {minutes:UInt32} MINUTE AND time <= now() + INTERVAL 5 MINUTE
    GROUP BY region, target, journey, browser, network, device, arm, visit_id
)
GROUP BY ALL
ORDER BY success
LIMIT {most:UInt32}
