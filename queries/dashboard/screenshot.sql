-- The picture that an agent sent with a failed visit.
SELECT base64Encode(screenshot_jpeg) AS jpeg
FROM pages
PREWHERE visit_id = toUUIDOrZero({visit:String}) AND NOT ok
WHERE screenshot_jpeg != ''
LIMIT 1
