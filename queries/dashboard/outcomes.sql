-- `unused` of the total sent no request. For `uncounted` of it, an older release did not keep that.
SELECT arm, outcome, failure_reason, resumed, sum(connections) AS total,
    sum(ifNull(without_request, 0)) AS unused, sumIf(connections, without_request IS NULL AND outcome = 'ok') AS uncounted
FROM selected
WHERE outcome != 'not_tls'
GROUP BY arm, outcome, failure_reason, resumed
ORDER BY total DESC, arm, outcome, failure_reason, resumed
