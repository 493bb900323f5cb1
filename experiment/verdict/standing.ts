import type { Config } from '../../model/config/index.ts';
import { attemptStartOf, byPrecedence, defaultArm, isDecided, type Stage } from '../../model/split.ts';
import type { Store } from '../../model/store.ts';
import { readKnownStages } from '../stages/sync.ts';
import { isAllControl, type Standing } from './state.ts';

const liveLeases = `
  SELECT holder FROM controller_leases WHERE experiment = {experiment:String}
  GROUP BY holder HAVING argMax(expires, renewed) > now64(6)`;

/** From the store and this machine together, so that an abort counts before the store has heard of it. */
export async function readStanding(
  store: Store,
  config: Config,
  experiment: string,
  signal?: AbortSignal,
): Promise<Standing> {
  const [stages, controllers] = await Promise.all([
    readKnownStages({ ...config, experiment: { ...config.experiment, name: experiment } }, store, signal),
    store.rows(liveLeases, { experiment }, { signal }),
  ]);
  const attemptStart = attemptStartOf(stages);
  const attemptStartMs = attemptStart === null ? undefined : Date.parse(attemptStart);
  const isInAttempt = (stage: Stage): boolean =>
    attemptStartMs === undefined || (isDecided(stage) && stage.stage / 1000 >= attemptStartMs);
  return {
    inForce: stages.filter(isDecided).sort(byPrecedence).at(-1),
    attemptStartMs,
    hasBegun: stages.some((stage) => isInAttempt(stage) && !isAllControl(stage.percents)),
    arm: defaultArm(config),
    plan: config.rollout,
    hasGuard: 'guard' in config.rollout && config.rollout.guard === true && experiment === config.experiment.name,
    hasController: controllers.length > 0,
  };
}
