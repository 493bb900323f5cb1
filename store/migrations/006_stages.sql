-- Every machine offers the stages that it knows, so one may arrive twice.
CREATE TABLE IF NOT EXISTS stages (
    experiment String,
    stage UInt64,
    last_abort UInt64,
    time DateTime64(3, 'UTC'),
    percents Map(String, Float64),
    cause LowCardinality(String),
    actor String,
    verdict Nullable(String),
    reasons Array(String),
    evidence_since Nullable(DateTime64(3, 'UTC'))
)
ENGINE = ReplacingMergeTree
ORDER BY (experiment, stage)
COMMENT 'The splits of each experiment. Edges follow this table. Kept for ever.';

CREATE TABLE IF NOT EXISTS controller_leases (
    experiment String,
    holder String,
    actor String,
    renewed DateTime64(6, 'UTC'),
    expires DateTime64(6, 'UTC')
)
ENGINE = ReplacingMergeTree(renewed)
ORDER BY (experiment, holder)
COMMENT 'Which rollout controller may act, by the clock of the store.';

-- The order of precedence is that of model/split.ts. Ids below 10^12 come from a config and rank by time.
CREATE OR REPLACE VIEW rollout_history (
    time DateTime64(3, 'UTC') COMMENT 'When the stage was decided, or when its config was first used',
    experiment String COMMENT 'The experiment''s name',
    stage UInt64 COMMENT 'The id that handshakes.stage refers to; order by time, not by this',
    cause String COMMENT 'config, set, advance, rollback or abort',
    percents Map(String, Float64) COMMENT 'Each arm''s share of clients, control included',
    actor String COMMENT 'Who decided, as user@host',
    verdict Nullable(String) COMMENT 'The verdict''s decision just before the change; NULL if none was at hand',
    reasons Array(String) COMMENT 'The operator''s note and the verdict''s reasons',
    evidence_since Nullable(DateTime64(3, 'UTC')) COMMENT 'Start of the current attempt, where --fresh set earlier connections aside',
    last_abort UInt64 COMMENT 'The newest abort or rollback known to whoever decided; 0 if none',
    in_force Bool COMMENT 'This is the experiment''s current stage'
)
DEFINER = CURRENT_USER SQL SECURITY DEFINER
AS (
    SELECT
        time, experiment, stage, cause, percents, actor, verdict, reasons, evidence_since, last_abort,
        row_number() OVER (
            PARTITION BY experiment ORDER BY last_abort DESC, if(cause = 'config', 0, stage) DESC, time DESC
        ) = 1 AS in_force
    FROM (SELECT * FROM stages ORDER BY time DESC LIMIT 1 BY experiment, stage)
)
COMMENT 'Public: one row for each stage of a rollout.';
