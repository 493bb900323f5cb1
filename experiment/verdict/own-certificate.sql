-- Of an arm's newest clients that were sent a certificate, how many got one with a key of the arm's own.
SELECT uniqExact(client_id) AS clients, uniqExactIf(client_id, has({keys:Array(String)}, key)) AS own, topK(1)(key)[1] AS commonest
FROM (
  SELECT client_id, toString(assumeNotNull(cert_key)) AS key FROM connections
  WHERE experiment = {experiment:String} AND arm = {arm:String} AND source = 'visitor' AND cert_key IS NOT NULL
    AND stage IN {stages:Array(UInt64)} AND time >= fromUnixTimestamp64Milli({fromMs:Int64})
  ORDER BY time DESC LIMIT 50000
)
