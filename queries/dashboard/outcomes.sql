SELECT arm, outcome, failure_reason, resumed, sum(connections) AS total
FROM selected
WHERE outcome != 'not_tls'
GROUP BY arm, outcome, failure_reason, resumed
ORDER BY total DESC, arm, outcome, failure_reason, resumed
