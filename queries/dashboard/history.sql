-- An experiment's stages, oldest first.
SELECT time, stage, cause, percents, actor, reasons, in_force
FROM rollout_history
WHERE experiment = {experiment:String}
ORDER BY time
