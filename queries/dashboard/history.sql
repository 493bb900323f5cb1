-- An experiment's stages, oldest first.
SELECT time, stage, cause, percents, actor, reasons, evidence_since, in_force
FROM rollout_history
WHERE experiment = {experiment:String}
ORDER BY time
