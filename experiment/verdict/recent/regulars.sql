-- For some clients, the requests that each has got through since a time, and the fingerprints that those came with.
SELECT toString(client_id) AS client, count() AS requests, groupUniqArray(100)(ifNull(ja4, '')) AS fingerprints
FROM connections
WHERE experiment = {experiment:String} AND source = 'visitor' AND time >= fromUnixTimestamp64Milli({fromMs:Int64})
  AND client_id IN (SELECT toUInt64(arrayJoin({clients:Array(String)}))) AND had_request
GROUP BY client_id
