-- From when to when a range has visits.
SELECT minOrNull(time) AS first, max(time) AS last, uniq(visit_id) AS visits
FROM page_loads
WHERE time >= {from:DateTime64(3, 'UTC')} AND time < {to:DateTime64(3, 'UTC')} AND source = 'probe'
    AND ({region:String} = '' OR region = {region:String})
    AND ({target:String} = '' OR target = {target:String})
    AND ({journey:String} = '' OR journey = {journey:String})
