-- Quantiles are interpolated within bins that are 4% wide.
SELECT
    start, arm, handshakes,
    round(exp((bins[at50] + 1 - (below[at50] - 0.5 * handshakes) / counts[at50]) / 25) / 1000, 3) AS p50_ms,
    round(exp((bins[at95] + 1 - (below[at95] - 0.95 * handshakes) / counts[at95]) / 25) / 1000, 3) AS p95_ms
FROM (
    SELECT
        start, arm,
        sum(in_bin) AS handshakes,
        arraySort(groupArray((bin, in_bin))) AS histogram,
        histogram.1 AS bins,
        histogram.2 AS counts,
        arrayCumSum(counts) AS below,
        arrayFirstIndex(total -> total >= 0.5 * handshakes, below) AS at50,
        arrayFirstIndex(total -> total >= 0.95 * handshakes, below) AS at95
    FROM (
        SELECT
            toStartOfInterval(toDateTime(period, 'UTC'), toIntervalSecond({step_s:UInt32})) AS start,
            arm, bin, sum(n) AS in_bin
        FROM selected ARRAY JOIN time_bins AS bin, time_counts AS n
        WHERE {handshakes:String} = 'all' OR resumed = ({handshakes:String} = 'resumed')
        GROUP BY start, arm, bin
    )
    GROUP BY start, arm
)
ORDER BY start, arm
