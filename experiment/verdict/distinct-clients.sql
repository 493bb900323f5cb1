-- Distinct clients with some fingerprints, and those of them with a symptom, in each arm.
SELECT arm, uniqCombinedMerge(17)(clients) AS seen, uniqCombinedMerge(17)({symptom:Identifier}) AS affected
FROM verdict_clients
WHERE experiment = {experiment:String} AND dimension = 'fingerprint' AND value IN {fingerprints:Array(String)}
  AND stage IN {stages:Array(UInt64)}
GROUP BY arm
