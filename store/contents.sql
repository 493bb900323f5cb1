-- What `status` says about the store.
SELECT
    (SELECT max(version) FROM schema_migrations) AS schema_version,
    (SELECT sum(total_bytes) FROM system.tables WHERE database = currentDatabase() AND engine LIKE '%MergeTree') AS bytes,
    (SELECT count() FROM rejected_records FINAL WHERE time >= now() - INTERVAL 1 DAY) AS rejected_records,
    (
        SELECT (toUnixTimestamp64Milli(now64(3)) - toUnixTimestamp64Milli(maxOrNull(time))) / 1000
        FROM events
        WHERE type = 'heartbeat' AND time >= now() - INTERVAL 1 DAY
    ) AS heartbeat_age_s
