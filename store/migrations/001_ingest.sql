-- Where the collector delivers. Materialized views read each batch, and nothing is kept here.
-- One of its columns comes with migration 010, so that no batch is taken before those views exist.
CREATE TABLE IF NOT EXISTS otel_logs (
    Timestamp DateTime64(9),
    TraceId String,
    SpanId String,
    SeverityText String,
    SeverityNumber UInt8,
    ServiceName String,
    Body String,
    ResourceSchemaUrl String,
    ResourceAttributes Map(String, String),
    ScopeSchemaUrl String,
    ScopeName String,
    ScopeVersion String,
    ScopeAttributes Map(String, String),
    LogAttributes Map(String, String)
) ENGINE = Null;

-- A materialized view that throws would block the collector's queue, so each sets aside what it cannot read.
CREATE TABLE IF NOT EXISTS rejected_records (
    time DateTime64(9, 'UTC'),
    service LowCardinality(String),
    reason LowCardinality(String),
    size_bytes UInt32,
    sample String COMMENT 'The start of the record, without addresses'
) ENGINE = ReplacingMergeTree
PARTITION BY toYYYYMM(time)
ORDER BY (time, service, size_bytes, sample)
COMMENT 'Records that could not be parsed. Retention: raw by time.';

CREATE TABLE IF NOT EXISTS events (
    time DateTime64(3, 'UTC'),
    edge LowCardinality(String),
    type LowCardinality(String),
    id UUID,
    payload String COMMENT 'JSON' CODEC(ZSTD(3))
) ENGINE = ReplacingMergeTree
PARTITION BY toYYYYMM(time)
ORDER BY (type, time, edge, id)
COMMENT 'What edges say about themselves: heartbeats and losses. Retention: rollups by time.';

CREATE MATERIALIZED VIEW IF NOT EXISTS events_from_logs TO events AS
SELECT
    fromUnixTimestamp64Milli(JSONExtractInt(Body, 'time_ms'), 'UTC') AS time,
    JSONExtractString(Body, 'edge') AS edge,
    JSONExtractString(Body, 'event') AS type,
    toUUIDOrZero(JSONExtractString(Body, 'id')) AS id,
    JSONExtractRaw(Body, 'payload') AS payload
FROM otel_logs
-- Every spool file ends in an event, the edge's too: its arrival shows that the file is shipped.
WHERE ServiceName IN ('firstflight.event', 'firstflight.edge') AND startsWith(Body, '{"event":') AND isValidJSON(Body);

CREATE OR REPLACE VIEW edge_events (
    time DateTime64(3, 'UTC') COMMENT 'When the edge wrote the event',
    edge LowCardinality(String) COMMENT 'The name of the edge',
    type LowCardinality(String) COMMENT 'heartbeat, loss, or log_end',
    id UUID COMMENT 'Unique for each event',
    payload String COMMENT 'The details, as JSON'
) DEFINER = CURRENT_USER SQL SECURITY DEFINER
AS (SELECT time, edge, type, id, payload FROM events FINAL)
COMMENT 'Public. What each edge reports about itself.';

CREATE MATERIALIZED VIEW IF NOT EXISTS rejected_events TO rejected_records AS
SELECT Timestamp AS time, ServiceName AS service, 'not an event' AS reason, length(Body) AS size_bytes, '' AS sample
FROM otel_logs
WHERE ServiceName = 'firstflight.event' AND NOT (startsWith(Body, '{"event":') AND isValidJSON(Body));

-- The key of the client hash. It lives in the store, so every edge's rows get the same one, and no public view shows it.
CREATE TABLE IF NOT EXISTS client_hash_key (
    created DateTime64(6, 'UTC'),
    k0 UInt64,
    k1 UInt64
) ENGINE = MergeTree
ORDER BY created;

INSERT INTO client_hash_key SELECT now64(6), {random0:UInt64}, {random1:UInt64}
WHERE (SELECT count() FROM client_hash_key) = 0;
