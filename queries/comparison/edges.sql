-- When each edge last reported. For one that still reports a backlog, as it does every 5 s, that is the backlog's
-- start.
SELECT edge, if(warnedMs > heardMs - 12000 AND NOT stopped, greatest(0, heardMs - sinceMs), 0) AS backlogMs,
  heardMs - backlogMs AS lastSeenMs, stopped
FROM (
  SELECT edge, toUnixTimestamp64Milli(max(e.last_seen)) AS heardMs, toBool(max(e.stopped) >= max(e.last_seen)) AS stopped
  FROM edge_stages AS e WHERE experiment = {experiment:String} GROUP BY edge
) AS heard
LEFT JOIN (
  SELECT edge, toUnixTimestamp64Milli(max(time)) AS warnedMs, JSONExtractInt(argMax(payload, time), 'since_ms') AS sinceMs
  FROM events WHERE type = 'backlog' AND time BETWEEN now() - INTERVAL 1 DAY AND now() + INTERVAL 5 MINUTE GROUP BY edge
) AS behind USING (edge)
ORDER BY edge
