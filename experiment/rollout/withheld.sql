-- A running edge whose newest heartbeat says that the arm's certificate is bad, and why.
SELECT edge, argMax(JSONExtractString(payload, 'withheld', {arm:String}), time) AS why
FROM events
WHERE type = 'heartbeat' AND time > now() - INTERVAL 1 MINUTE
    AND JSONExtractString(payload, 'experiment') = {experiment:String}
GROUP BY edge
HAVING why != ''
ORDER BY edge
LIMIT 1
