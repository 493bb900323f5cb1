-- When each edge's connections last arrived, and how far ahead of the store's clock they were dated in that minute.
SELECT edge, toUnixTimestamp64Milli(max(arrived)) AS arrivedMs, argMax(lead, (toStartOfMinute(arrived), lead)) AS leadMs
FROM (
  SELECT edge, arrived, toUnixTimestamp64Milli(newest) - toUnixTimestamp64Milli(arrived) AS lead
  FROM arrivals WHERE arrived > now64(3) - INTERVAL 6 HOUR
)
GROUP BY edge ORDER BY edge
