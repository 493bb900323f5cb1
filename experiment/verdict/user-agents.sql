-- The commonest User-Agents that have lately come with some fingerprints.
SELECT assumeNotNull(agent) AS user_agent FROM (
  SELECT user_agent AS agent, client_id FROM connections
  WHERE time >= fromUnixTimestamp64Milli({newestMs:Int64} - {recentMs:Int64})
    AND time <= fromUnixTimestamp64Milli({newestMs:Int64} + 1000)
    AND ja4 IN {fingerprints:Array(String)} AND source = 'visitor' AND user_agent IS NOT NULL
  LIMIT 100000
)
GROUP BY agent ORDER BY uniq(client_id) DESC, agent LIMIT 20
