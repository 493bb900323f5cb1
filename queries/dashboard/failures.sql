-- Connections that failed the handshake, or that completed it and sent no request.
SELECT
    toStartOfInterval(toDateTime(period, 'UTC'), toIntervalSecond({step_s:UInt32})) AS start,
    arm,
    sum(connections) AS total,
    sumIf(connections, outcome = 'failed') AS failed,
    if(count(without_request) = count(), sum(without_request), NULL) AS unused
FROM selected
WHERE outcome != 'not_tls'
GROUP BY start, arm
ORDER BY start, arm
