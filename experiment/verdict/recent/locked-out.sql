-- The addresses that have lately failed over the certificate at least {fewest} times since their last request, and
-- still did at {stillMs}. `others` is how many addresses of the same arm and fingerprint are being served.
WITH ifNull(failure_kind IN ('certificate', 'negotiation'), false) AS is_refused
SELECT toString(client_id) AS client, own_arm AS arm, fingerprint, length(run) AS failures, run[1] AS sinceMs, others
FROM (
  SELECT *, countIf(served_ms > 0 AND empty(run)) OVER (PARTITION BY own_arm, fingerprint) AS others
  FROM (
    SELECT client_id, argMax(arm, time) AS own_arm, argMax(ifNull(ja4, ''), time) AS fingerprint,
      toUnixTimestamp64Milli(maxIf(time, had_request)) AS served_ms,
      arraySort(arrayFilter(ms -> ms > served_ms, groupArrayIf(toUnixTimestamp64Milli(time), is_refused))) AS run
    FROM connections
    WHERE experiment = {experiment:String} AND source = 'visitor' AND arm NOT IN ('', 'excluded')
      AND stage IN {stages:Array(UInt64)} AND time >= fromUnixTimestamp64Milli({fromMs:Int64})
    GROUP BY client_id
  )
)
WHERE failures >= {fewest:UInt32} AND run[-1] >= {stillMs:Int64}
ORDER BY failures DESC LIMIT 1000
