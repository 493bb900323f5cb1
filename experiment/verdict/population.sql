-- The clients that a stage served in its newest day, or its newer half if that is shorter, and the new ones.
SELECT any(observed) AS observedMs, any(span) AS windowMs, countIf(last_ms > newest - span) AS clients,
  countIf(first_ms > newest - span) AS newClients
FROM (
  SELECT first_ms, last_ms, max(last_ms) OVER () AS newest, newest - min(first_ms) OVER () AS observed,
    least({dayMs:Int64}, intDiv(observed, 2)) AS span
  FROM (
    SELECT toUnixTimestamp64Milli(min(time)) AS first_ms, toUnixTimestamp64Milli(max(time)) AS last_ms FROM connections
    WHERE experiment = {experiment:String} AND stage = {stage:UInt64} AND source = 'visitor' AND had_request
      AND arm NOT IN ('', 'excluded') AND time >= fromUnixTimestamp64Milli({fromMs:Int64}) AND time <= now64()
    GROUP BY client_id
  )
)
