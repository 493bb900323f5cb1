-- For each kind of failure: the steps and requests of its latest visit, and the pictures that there are.
SELECT
    target, region, journey, error,
    argMax(steps, time) AS last_steps,
    argMax(requests, time) AS last_requests,
    argMaxIf(screenshot, time, screenshot IS NOT NULL) AS kept_picture,
    nullIf(argMaxIf(concat(toString(visit_id), '.jpg'), time, notEmpty(screenshot_jpeg)), '') AS sent_picture
FROM pages
PREWHERE time >= {from:DateTime64(3, 'UTC')} AND time < {to:DateTime64(3, 'UTC')} AND source = 'probe' AND NOT ok
WHERE has({errors:Array(String)}, ifNull(error, ''))
    AND ({region:String} = '' OR region = {region:String})
    AND ({target:String} = '' OR target = {target:String})
    AND ({journey:String} = '' OR journey = {journey:String})
GROUP BY target, region, journey, error
