-- The order of precedence is that of model/split.ts. Ids below 10^12 come from a config and rank by time. A stage with
-- the cause `served` decides nothing, so it ranks last.
CREATE VIEW rollout_history (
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
    served Array(String) COMMENT 'A digest of the certificates and TLS settings that edges served; several if they differed',
    forced Array(String) COMMENT 'The objections to a raise that --force has overridden',
    ranges String COMMENT 'Each arm''s ranges of hash points, as JSON; empty for the stages of earlier releases'
)
DEFINER = CURRENT_USER SQL SECURITY DEFINER
AS (
    SELECT
        time, experiment, stage, cause, percents, actor, verdict, reasons, evidence_since, last_abort,
        toBool(row_number() OVER (
            PARTITION BY experiment
            ORDER BY cause = 'served', last_abort DESC, if(cause = 'config', 0, stage) DESC, time DESC
        ) = 1) AS in_force,
        digests AS served,
        forced, ranges
    FROM (SELECT * FROM stages ORDER BY time DESC LIMIT 1 BY experiment, stage) AS decided
    LEFT JOIN (
        SELECT toString(experiment) AS name, stage AS id, arraySort(groupUniqArray(JSONExtractString(served, 'id'))) AS digests
        FROM stage_servings
        GROUP BY name, id
    ) AS announced ON experiment = name AND stage = id
)
COMMENT 'Public: one row for each stage of a rollout.'
