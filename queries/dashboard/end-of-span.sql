-- When the large span that {from} cuts in two ends; 0 if it cuts none.
SELECT max(toUInt32(last_minute) + 60) * 1000 AS endMs FROM verdict_spans
WHERE experiment = {experiment:String} AND records > {fewest:UInt32}
  AND first_minute < {from:DateTime64(3, 'UTC')} AND last_minute >= {from:DateTime64(3, 'UTC')}
