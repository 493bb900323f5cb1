-- `traffic_hours` without the segments, which multiply its rows by hundreds. Charts with no filter read this.
CREATE TABLE IF NOT EXISTS traffic_totals (
    period DateTime('UTC'),
    build UInt64,
    experiment LowCardinality(String),
    stage UInt64,
    arm LowCardinality(String),
    source LowCardinality(String),
    outcome LowCardinality(String),
    failure_reason LowCardinality(String),
    resumed Int8,
    connections UInt64 CODEC(T64, ZSTD(1)),
    time_bins Array(UInt16) CODEC(ZSTD(1)),
    time_counts Array(UInt64) CODEC(T64, ZSTD(1)),
    without_request Nullable(UInt64) CODEC(T64, ZSTD(1))
) ENGINE = ReplacingMergeTree(build)
PARTITION BY toYYYYMM(period)
ORDER BY (period, experiment, stage, arm, source, outcome, failure_reason, resumed)
COMMENT 'Each hour of traffic_hours, added up over its segments. Retention: rollups by period.';

-- The store role builds only the hours that still have raw rows. If this runs twice, the view's FINAL hides one copy.
INSERT INTO traffic_totals
SELECT period, build, experiment, stage, arm, source, outcome, failure_reason, resumed, total, histogram.1, histogram.2, unused
FROM (
    SELECT period, build, experiment, stage, arm, source, outcome, failure_reason, resumed,
        sum(connections) AS total, sumMap(time_bins, time_counts) AS histogram, sum(without_request) AS unused
    FROM traffic_hours
    WHERE (period, build) GLOBAL IN (SELECT period, max(build) FROM traffic_hours GROUP BY period)
    GROUP BY period, build, experiment, stage, arm, source, outcome, failure_reason, resumed
);

CREATE OR REPLACE VIEW totals_hourly (
    period DateTime('UTC') COMMENT 'The start of the hour, in UTC',
    experiment LowCardinality(String) COMMENT 'As in handshakes',
    stage Nullable(UInt64) COMMENT 'As in handshakes',
    arm LowCardinality(Nullable(String)) COMMENT 'As in handshakes',
    source LowCardinality(String) COMMENT 'As in handshakes',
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
        period, experiment, nullIf(stage, 0) AS stage, nullIf(arm, '') AS arm, source, outcome,
        nullIf(failure_reason, '') AS failure_reason, toBool(nullIf(resumed, -1)) AS resumed,
        connections, time_bins, time_counts, without_request
    FROM traffic_totals FINAL
    WHERE (period, build) GLOBAL IN (SELECT period, max(build) FROM traffic_totals GROUP BY period)
)
COMMENT 'Public. handshakes_hourly without client family, network and country, and so far quicker to read.';
