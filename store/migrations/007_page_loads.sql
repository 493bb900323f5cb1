-- Agents and the collector may both deliver a record twice. The copies have the same key, and FINAL hides one.
CREATE TABLE IF NOT EXISTS pages (
    time DateTime64(6, 'UTC') CODEC(Delta, ZSTD(1)),
    source LowCardinality(String),
    region LowCardinality(Nullable(String)),
    journey LowCardinality(Nullable(String)),
    visit_id UUID,
    page_index UInt16,
    browser LowCardinality(Nullable(String)),
    network LowCardinality(Nullable(String)),
    arm LowCardinality(Nullable(String)),
    connection_id Nullable(UUID),
    tls_us Nullable(UInt32) CODEC(T64, ZSTD(1)),
    first_response_us Nullable(UInt32) CODEC(T64, ZSTD(1)),
    load_us Nullable(UInt32) CODEC(T64, ZSTD(1)),
    ok Bool,
    error Nullable(String) CODEC(ZSTD(1)),
    connect_us Nullable(UInt32) CODEC(T64, ZSTD(1)),
    intended_resumed Nullable(Bool),
    browser_version LowCardinality(Nullable(String)),
    verification LowCardinality(Nullable(String)),
    network_emulated Bool,
    device LowCardinality(Nullable(String)),
    device_emulated Bool,
    target LowCardinality(Nullable(String)),
    url Nullable(String) CODEC(ZSTD(1)),
    status Nullable(UInt16),
    screenshot Nullable(String) CODEC(ZSTD(1))
) ENGINE = ReplacingMergeTree
PARTITION BY toDate(time)
ORDER BY (time, visit_id, page_index)
SETTINGS ttl_only_drop_parts = 1
COMMENT 'One row for each page, once merged. Retention: raw by time.';

-- Numbers are read as Int128 and then checked, because a narrower parse wraps around.
CREATE MATERIALIZED VIEW IF NOT EXISTS pages_from_logs TO pages AS
WITH
    (key -> nullIf(LogAttributes[key], '')) AS text,
    (key -> accurateCastOrNull(toInt128OrNull(LogAttributes[key]), 'UInt32')) AS micros,
    (key -> accurateCastOrNull(toInt128OrNull(LogAttributes[key]), 'UInt16')) AS small
SELECT
    toDateTime64(Timestamp, 6, 'UTC') AS time,
    if(ServiceName = 'firstflight.probe', 'probe', 'beacon') AS source,
    text('firstflight.region') AS region,
    text('firstflight.journey') AS journey,
    toUUIDOrZero(LogAttributes['firstflight.visit_id']) AS visit_id,
    ifNull(small('firstflight.page_index'), 0) AS page_index,
    text('user_agent.name') AS browser,
    text('firstflight.network') AS network,
    text('firstflight.arm') AS arm,
    toUUIDOrNull(LogAttributes['firstflight.connection_id']) AS connection_id,
    micros('firstflight.tls_us') AS tls_us,
    micros('firstflight.first_response_us') AS first_response_us,
    micros('firstflight.load_us') AS load_us,
    LogAttributes['firstflight.ok'] = 'true' AS ok,
    text('firstflight.error') AS error,
    micros('firstflight.connect_us') AS connect_us,
    text('firstflight.intended_resumed') = 'true' AS intended_resumed,
    text('user_agent.version') AS browser_version,
    text('firstflight.verification') AS verification,
    LogAttributes['firstflight.network_emulated'] = 'true' AS network_emulated,
    text('firstflight.device') AS device,
    LogAttributes['firstflight.device_emulated'] = 'true' AS device_emulated,
    text('firstflight.target') AS target,
    text('url.full') AS url,
    small('http.response.status_code') AS status,
    text('firstflight.screenshot') AS screenshot
FROM otel_logs
WHERE ServiceName IN ('firstflight.probe', 'firstflight.beacon')
    AND toUUIDOrNull(LogAttributes['firstflight.visit_id']) IS NOT NULL
    AND LogAttributes['firstflight.ok'] IN ('true', 'false')
    -- One insert may touch 100 partitions at most, and a clock that is far off gives no usable row.
    AND Timestamp BETWEEN now() - INTERVAL 90 DAY AND now() + INTERVAL 1 DAY;

CREATE MATERIALIZED VIEW IF NOT EXISTS rejected_pages TO rejected_records AS
SELECT
    if(is_timely, Timestamp, now64(9)) AS time,
    ServiceName AS service,
    if(is_timely, 'not a page load', 'time out of range') AS reason,
    length(toString(LogAttributes)) AS size_bytes,
    leftUTF8(LogAttributes['firstflight.region'], 64) AS sample
FROM (
    SELECT *, Timestamp BETWEEN now() - INTERVAL 90 DAY AND now() + INTERVAL 1 DAY AS is_timely
    FROM otel_logs
    WHERE ServiceName IN ('firstflight.probe', 'firstflight.beacon')
)
WHERE NOT is_timely
    OR toUUIDOrNull(LogAttributes['firstflight.visit_id']) IS NULL
    OR LogAttributes['firstflight.ok'] NOT IN ('true', 'false');

CREATE OR REPLACE VIEW page_loads (
    time DateTime64(6, 'UTC') COMMENT 'When the browser asked for the page, or when the beacon arrived',
    source LowCardinality(String) COMMENT 'probe or beacon',
    region LowCardinality(Nullable(String)) COMMENT 'The name of the probe agent',
    journey LowCardinality(Nullable(String)) COMMENT 'The journey that the probe walked',
    visit_id UUID COMMENT 'Shared by the pages of one visit. Each beacon row has its own',
    page_index Nullable(UInt16) COMMENT 'The place of the page in its visit, from 0. NULL for the beacon',
    browser LowCardinality(Nullable(String)) COMMENT 'For probes, chromium or firefox',
    network LowCardinality(Nullable(String)) COMMENT 'The emulated network of a probe, or real',
    arm LowCardinality(Nullable(String)) COMMENT 'The arm that served the page. NULL for a site without the edge',
    connection_id Nullable(UUID) COMMENT 'Joins handshakes: the connection of the first request for the page',
    tls_us Nullable(UInt32) COMMENT 'The TLS handshake in the browser, verification included. NULL if the page made none',
    first_response_us Nullable(UInt32) COMMENT 'From the start of the navigation to the first byte of the page, after any redirects',
    load_us Nullable(UInt32) COMMENT 'From the start of the navigation to the load event',
    ok Bool COMMENT 'The page loaded, and the steps on it succeeded',
    error Nullable(String) COMMENT 'What went wrong',
    connect_us Nullable(UInt32) COMMENT 'The TCP handshake in the browser. NULL if the page made none',
    intended_resumed Nullable(Bool) COMMENT 'The probe meant to resume a TLS session (true) or to start one (false). NULL if it asked for no new connection',
    browser_version LowCardinality(Nullable(String)) COMMENT 'The version of the browser',
    verification LowCardinality(Nullable(String)) COMMENT 'cold, or warm if the probe had verified the chain before the visit',
    network_emulated Bool COMMENT 'The page came over an emulated link',
    device LowCardinality(Nullable(String)) COMMENT 'The emulated device of a probe, or real',
    device_emulated Bool COMMENT 'The browser had a CPU quota',
    target LowCardinality(Nullable(String)) COMMENT 'The origin that the probe visited',
    url Nullable(String) COMMENT 'The page, without its query and fragment',
    status Nullable(UInt16) COMMENT 'The HTTP status, after any redirects',
    screenshot Nullable(String) COMMENT 'After a failure, the name of a file in probes/screenshots in the data folder of the agent'
)
DEFINER = CURRENT_USER SQL SECURITY DEFINER
AS (SELECT * REPLACE (if(source = 'probe', page_index, NULL) AS page_index) FROM pages FINAL)
COMMENT 'Public: one row for each page seen by a probe or the beacon.';
