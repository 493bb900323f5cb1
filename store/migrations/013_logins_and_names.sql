-- The way into `stages` for a login that may abort a rollout, and raise nothing.
CREATE TABLE IF NOT EXISTS limited_stages (
    experiment String,
    stage UInt64,
    last_abort UInt64,
    time DateTime64(3, 'UTC'),
    percents Map(String, Float64),
    cause String,
    actor String,
    verdict Nullable(String),
    reasons Array(String),
    evidence_since Nullable(DateTime64(3, 'UTC'))
) ENGINE = Null;

-- Ids below 10^12 only describe what an edge serves, and no edge follows them. The upper bound leaves room for later
-- ids. A decision that is stored already stays as it is, and no evidence can be set aside from here.
CREATE MATERIALIZED VIEW IF NOT EXISTS stages_from_limited TO stages AS
WITH
    cause IN ('config', 'served') AND stage < 1000000000000 AND last_abort = 0 AS decides_nothing,
    cause IN ('abort', 'rollback') AND stage BETWEEN 1000000000000 AND 8000000000000000 AND last_abort = stage
        AND mapContains(percents, 'control')
        AND mapAll((arm, percent) -> percent = if(arm = 'control', 100, 0), percents) AS retreats
SELECT experiment, stage, last_abort, time, percents, cause, actor, verdict, reasons
FROM limited_stages
WHERE NOT throwIf(NOT (decides_nothing OR retreats), 'this login may abort a rollout, and publish no other decision')
    AND (decides_nothing OR (experiment, stage) NOT IN (SELECT experiment, stage FROM stages));

-- Takes a check's event on to every shard, as a connection would go, and keeps nothing. The slot is the sharding key.
CREATE TABLE IF NOT EXISTS shard_checks (slot UInt16) ENGINE = Null;

CREATE MATERIALIZED VIEW IF NOT EXISTS shard_checks_from_events TO shard_checks AS
SELECT toUInt16(arrayJoin(range(1024))) AS slot FROM events WHERE type = 'check';

ALTER TABLE user_agents ADD COLUMN IF NOT EXISTS rules SimpleAggregateFunction(max, UInt16)
    COMMENT 'The edition of the rules that named the string; 0 for the first';

-- The rules have changed, so every stored string is named again, and each JA4's clients are counted anew.
ALTER TABLE ja4_evidence DELETE WHERE 1 SETTINGS mutations_sync = 1;
ALTER TABLE client_progress DELETE WHERE 1 SETTINGS mutations_sync = 1;
