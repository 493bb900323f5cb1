-- Bin b holds the times from exp(b / 25) to exp((b + 1) / 25) microseconds. The chart gives each stage the same
-- weight in both arms, since one arm would otherwise stand for early traffic and the other for late.
SELECT stage, arm, bin, sum(n) AS handshakes
FROM selected ARRAY JOIN time_bins AS bin, time_counts AS n
WHERE {handshakes:String} = 'all' OR resumed = ({handshakes:String} = 'resumed')
GROUP BY stage, arm, bin
ORDER BY stage, arm, bin
