ALTER TABLE pages
    ADD COLUMN IF NOT EXISTS pair_id Nullable(UUID),
    ADD COLUMN IF NOT EXISTS arm_setup LowCardinality(Nullable(String)),
    ADD COLUMN IF NOT EXISTS lcp_us Nullable(UInt32) CODEC(T64, ZSTD(1)),
    ADD COLUMN IF NOT EXISTS cls Nullable(Float32),
    ADD COLUMN IF NOT EXISTS run_id Nullable(UUID),
    ADD COLUMN IF NOT EXISTS retried Nullable(Bool),
    ADD COLUMN IF NOT EXISTS failed_step Nullable(String) CODEC(ZSTD(1)),
    ADD COLUMN IF NOT EXISTS steps String COMMENT 'JSON, on the last page of a visit' CODEC(ZSTD(3)),
    ADD COLUMN IF NOT EXISTS requests String COMMENT 'JSON, on the last page of a failed visit' CODEC(ZSTD(3)),
    ADD COLUMN IF NOT EXISTS screenshot_jpeg String;

-- Changed in place: while a materialized view is dropped, the batches that arrive are lost.
ALTER TABLE pages_from_logs MODIFY QUERY
WITH
    (key -> nullIf(LogAttributes[key], '')) AS text,
    (key -> accurateCastOrNull(toInt128OrNull(LogAttributes[key]), 'UInt32')) AS micros,
    (key -> accurateCastOrNull(toInt128OrNull(LogAttributes[key]), 'UInt16')) AS small,
    (key -> if(length(LogAttributes[key]) <= 600000, LogAttributes[key], '')) AS bounded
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
    text('firstflight.screenshot') AS screenshot,
    toUUIDOrNull(LogAttributes['firstflight.pair_id']) AS pair_id,
    text('firstflight.arm_setup') AS arm_setup,
    micros('firstflight.lcp_us') AS lcp_us,
    toFloat32OrNull(LogAttributes['firstflight.cls']) AS cls,
    toUUIDOrNull(LogAttributes['firstflight.run_id']) AS run_id,
    text('firstflight.retried') = 'true' AS retried,
    text('firstflight.failed_step') AS failed_step,
    bounded('firstflight.steps') AS steps,
    bounded('firstflight.requests') AS requests,
    tryBase64Decode(bounded('firstflight.screenshot_jpeg')) AS screenshot_jpeg
FROM otel_logs
WHERE ServiceName IN ('firstflight.probe', 'firstflight.beacon')
    AND toUUIDOrNull(LogAttributes['firstflight.visit_id']) IS NOT NULL
    AND LogAttributes['firstflight.ok'] IN ('true', 'false')
    -- One insert may touch 100 partitions at most, and a clock that is far off gives no usable row.
    AND Timestamp BETWEEN now() - INTERVAL 90 DAY AND now() + INTERVAL 1 DAY;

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
    screenshot Nullable(String) COMMENT 'After a failure, the name of a file in probes/screenshots in the data folder of the agent',
    pair_id Nullable(UUID) COMMENT 'Shared by the visits, one in each arm, that a probe made back to back in random order',
    arm_setup LowCardinality(Nullable(String)) COMMENT 'The key and TLS settings that the arm has for browsers, such as ECDSA-P256. NULL unless the probe ran on the machine of the edge',
    lcp_us Nullable(UInt32) COMMENT 'Largest Contentful Paint in a probe, from the start of the navigation',
    cls Nullable(Float32) COMMENT 'Cumulative Layout Shift in a probe, until the last step on the page. NULL in Firefox',
    run_id Nullable(UUID) COMMENT 'Shared by the visits of one probe --once or compare. NULL for an agent',
    retried Nullable(Bool) COMMENT 'The visit failed, and the probe tried again at once, as a new visit',
    failed_step Nullable(String) COMMENT 'On the last page of a failed visit: the number, verb and subject of the step that failed'
)
DEFINER = CURRENT_USER SQL SECURITY DEFINER
AS (SELECT * EXCEPT (steps, requests, screenshot_jpeg) REPLACE (if(source = 'probe', page_index, NULL) AS page_index) FROM pages FINAL)
COMMENT 'Public: one row for each page seen by a probe or the beacon.';

CREATE OR REPLACE VIEW visit_steps (
    time DateTime64(6, 'UTC') COMMENT 'When the last page of the visit was asked for',
    visit_id UUID COMMENT 'Joins page_loads',
    region LowCardinality(Nullable(String)) COMMENT 'The name of the probe agent',
    target LowCardinality(Nullable(String)) COMMENT 'The origin that the probe visited',
    journey LowCardinality(Nullable(String)) COMMENT 'The journey that the probe walked',
    browser LowCardinality(Nullable(String)) COMMENT 'chromium or firefox',
    network LowCardinality(Nullable(String)) COMMENT 'The emulated network, or real',
    device LowCardinality(Nullable(String)) COMMENT 'The emulated device, or real',
    arm LowCardinality(Nullable(String)) COMMENT 'NULL for a site without the edge',
    step UInt32 COMMENT 'The place of the step in its visit, from 1',
    verb String COMMENT 'Such as goto or click',
    subject String COMMENT 'What the step acts on, such as a selector. Never what was typed',
    duration_us Nullable(UInt32) COMMENT 'The whole step as the agent timed it, with its waits and any page that it loaded',
    error Nullable(String) COMMENT 'What went wrong'
)
DEFINER = CURRENT_USER SQL SECURITY DEFINER
AS (
    SELECT
        time, visit_id, region, target, journey, browser, network, device, arm, step,
        JSONExtractString(entry, 'verb') AS verb,
        JSONExtractString(entry, 'subject') AS subject,
        JSONExtract(entry, 'duration_us', 'Nullable(UInt32)') AS duration_us,
        JSONExtract(entry, 'error', 'Nullable(String)') AS error
    FROM pages FINAL
    ARRAY JOIN JSONExtractArrayRaw(steps) AS entry, arrayEnumerate(JSONExtractArrayRaw(steps)) AS step
)
COMMENT 'Public: one row for each step of a visit by a probe.';
