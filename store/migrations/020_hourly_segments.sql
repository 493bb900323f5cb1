-- Client family, network and country multiply the rows of `traffic_hours`. This has each hour twice, in far fewer rows:
-- by client family and network, and by country. Charts with a filter on one of the two read it.
-- The store role fills it, the newest hours first: a year of them in one statement would not fit in memory.
CREATE TABLE IF NOT EXISTS traffic_segments (
    period DateTime('UTC'),
    build UInt64,
    experiment LowCardinality(String),
    stage UInt64,
    arm LowCardinality(String),
    source LowCardinality(String),
    by_country Bool,
    client_family LowCardinality(String),
    network LowCardinality(String),
    country LowCardinality(String),
    outcome LowCardinality(String),
    failure_reason LowCardinality(String),
    resumed Int8,
    connections UInt64 CODEC(T64, ZSTD(1)),
    time_bins Array(UInt16) CODEC(ZSTD(1)),
    time_counts Array(UInt64) CODEC(T64, ZSTD(1)),
    without_request Nullable(UInt64) CODEC(T64, ZSTD(1))
) ENGINE = ReplacingMergeTree(build)
PARTITION BY toYYYYMM(period)
ORDER BY (by_country, period, experiment, stage, arm, source, client_family, network, country, outcome, failure_reason, resumed)
COMMENT 'Each hour of traffic_hours, added up in two ways. Retention: rollups by period.';

CREATE OR REPLACE VIEW clients_hourly (
    period DateTime('UTC') COMMENT 'The start of the hour, in UTC',
    experiment LowCardinality(String) COMMENT 'As in handshakes',
    stage Nullable(UInt64) COMMENT 'As in handshakes',
    arm LowCardinality(Nullable(String)) COMMENT 'As in handshakes',
    source LowCardinality(String) COMMENT 'As in handshakes',
    client_family LowCardinality(Nullable(String)) COMMENT 'As in handshakes_hourly',
    network LowCardinality(Nullable(String)) COMMENT 'As in handshakes_hourly',
    outcome LowCardinality(String) COMMENT 'As in handshakes',
    failure_reason LowCardinality(Nullable(String)) COMMENT 'As in handshakes',
    resumed Nullable(Bool) COMMENT 'As in handshakes',
    connections UInt64 COMMENT 'As in handshakes_hourly',
    time_bins Array(UInt16) COMMENT 'As in handshakes_hourly',
    time_counts Array(UInt64) COMMENT 'As in handshakes_hourly',
    without_request Nullable(UInt64) COMMENT 'As in handshakes_hourly'
) DEFINER = CURRENT_USER SQL SECURITY DEFINER
AS (
    SELECT
        period, experiment, nullIf(stage, 0) AS stage, nullIf(arm, '') AS arm, source,
        nullIf(client_family, '') AS client_family, nullIf(network, '') AS network, outcome,
        nullIf(failure_reason, '') AS failure_reason, toBool(nullIf(resumed, -1)) AS resumed,
        connections, time_bins, time_counts, without_request
    FROM traffic_segments
    WHERE NOT by_country AND (period, build) GLOBAL IN (SELECT period, max(build) FROM traffic_segments GROUP BY period)
)
COMMENT 'Public. As handshakes_hourly without the country, and so quicker to read.';

CREATE OR REPLACE VIEW countries_hourly (
    period DateTime('UTC') COMMENT 'The start of the hour, in UTC',
    experiment LowCardinality(String) COMMENT 'As in handshakes',
    stage Nullable(UInt64) COMMENT 'As in handshakes',
    arm LowCardinality(Nullable(String)) COMMENT 'As in handshakes',
    source LowCardinality(String) COMMENT 'As in handshakes',
    country LowCardinality(Nullable(String)) COMMENT 'As in handshakes_hourly',
    outcome LowCardinality(String) COMMENT 'As in handshakes',
    failure_reason LowCardinality(Nullable(String)) COMMENT 'As in handshakes',
    resumed Nullable(Bool) COMMENT 'As in handshakes',
    connections UInt64 COMMENT 'As in handshakes_hourly',
    time_bins Array(UInt16) COMMENT 'As in handshakes_hourly',
    time_counts Array(UInt64) COMMENT 'As in handshakes_hourly',
    without_request Nullable(UInt64) COMMENT 'As in handshakes_hourly'
) DEFINER = CURRENT_USER SQL SECURITY DEFINER
AS (
    SELECT
        period, experiment, nullIf(stage, 0) AS stage, nullIf(arm, '') AS arm, source,
        nullIf(country, '') AS country, outcome,
        nullIf(failure_reason, '') AS failure_reason, toBool(nullIf(resumed, -1)) AS resumed,
        connections, time_bins, time_counts, without_request
    FROM traffic_segments
    WHERE by_country AND (period, build) GLOBAL IN (SELECT period, max(build) FROM traffic_segments GROUP BY period)
)
COMMENT 'Public. As handshakes_hourly without client family and network, and so quicker to read.';
