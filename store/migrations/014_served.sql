-- Heartbeats say what each arm serves. experiment/stages/served.ts explains why.
CREATE TABLE IF NOT EXISTS stage_servings (
    experiment LowCardinality(String),
    stage UInt64,
    edge LowCardinality(String),
    served String COMMENT 'JSON, as model/split.ts describes it',
    first_arrived SimpleAggregateFunction(min, DateTime64(3, 'UTC')),
    last_arrived SimpleAggregateFunction(max, DateTime64(3, 'UTC')),
    last_seen SimpleAggregateFunction(max, DateTime64(3, 'UTC')) COMMENT 'By the edge''s clock'
) ENGINE = AggregatingMergeTree
ORDER BY (experiment, stage, edge, served)
COMMENT 'The certificates and TLS settings that each edge served in each stage. Kept for ever, like the stages.';

CREATE MATERIALIZED VIEW IF NOT EXISTS stage_servings_from_events TO stage_servings AS
SELECT
    JSONExtractString(payload, 'experiment') AS experiment,
    JSONExtractUInt(payload, 'stage') AS stage,
    edge,
    JSONExtractRaw(payload, 'served') AS served,
    now64(3) AS first_arrived,
    first_arrived AS last_arrived,
    time AS last_seen
FROM events
WHERE type = 'heartbeat' AND served != '';

-- The order of precedence is that of model/split.ts. Ids below 10^12 come from a config and rank by time. A stage with
-- the cause `served` decides nothing, so it ranks last.
CREATE OR REPLACE VIEW rollout_history (
    time DateTime64(3, 'UTC') COMMENT 'When the stage was decided, or when its config was first used',
    experiment String COMMENT 'The experiment''s name',
    stage UInt64 COMMENT 'The id that handshakes.stage refers to; order by time, not by this',
    cause String COMMENT 'config, set, advance, rollback or abort; or served, where certificates or TLS settings changed',
    percents Map(String, Float64) COMMENT 'Each arm''s share of clients, control included',
    actor String COMMENT 'Who decided, as user@host',
    verdict Nullable(String) COMMENT 'The verdict''s decision just before the change; NULL if none was at hand',
    reasons Array(String) COMMENT 'The operator''s note and the verdict''s reasons',
    evidence_since Nullable(DateTime64(3, 'UTC')) COMMENT 'Start of the current attempt, where --fresh set earlier connections aside',
    last_abort UInt64 COMMENT 'The newest abort or rollback known to whoever decided; 0 if none',
    in_force Bool COMMENT 'This stage set the experiment''s current split',
    served Array(String) COMMENT 'A digest of the certificates and TLS settings that edges served; several if they differed'
)
DEFINER = CURRENT_USER SQL SECURITY DEFINER
AS (
    SELECT
        time, experiment, stage, cause, percents, actor, verdict, reasons, evidence_since, last_abort,
        row_number() OVER (
            PARTITION BY experiment
            ORDER BY cause = 'served', last_abort DESC, if(cause = 'config', 0, stage) DESC, time DESC
        ) = 1 AS in_force,
        digests AS served
    FROM (SELECT * FROM stages ORDER BY time DESC LIMIT 1 BY experiment, stage) AS decided
    LEFT JOIN (
        SELECT toString(experiment) AS name, stage AS id, arraySort(groupUniqArray(JSONExtractString(served, 'id'))) AS digests
        FROM stage_servings
        GROUP BY name, id
    ) AS announced ON experiment = name AND stage = id
)
COMMENT 'Public: one row for each stage of a rollout.';
