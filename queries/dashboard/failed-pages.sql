SELECT time, region, journey, browser, arm, page_index, url, error, screenshot
FROM page_loads
WHERE time >= {from:DateTime64(3, 'UTC')} AND time < {to:DateTime64(3, 'UTC')} AND source = 'probe' AND NOT ok
    AND ({region:String} = '' OR region = {region:String})
ORDER BY time DESC
LIMIT 12
