import type { Config } from '../../model/config/index.ts';
import { attemptStartOf, byPrecedence, defaultArm, isDecided, percentIn, type Stage } from '../../model/split.ts';
import type { Store } from '../../model/store.ts';
import { readKnownStages } from '../stages/sync.ts';
import { isAllControl, type Standing } from './state.ts';

const liveLeases = `
  SELECT holder FROM controller_leases WHERE experiment = {experiment:String}
  GROUP BY holder HAVING argMax(expires, renewed) > now64(6)`;

/**
 * From the store and this machine together, so that an abort counts before the store has heard of it. With `arm`, the
 * rollout is that arm's alone, and is stopped when that arm is set to 0.
 */
export async function readStanding(
  store: Store,
  config: Config,
  { experiment, arm, signal }: { experiment: string; arm?: string | undefined; signal?: AbortSignal | undefined },
): Promise<Standing> {
  const [stages, controllers] = await Promise.all([
    readKnownStages({ ...config, experiment: { ...config.experiment, name: experiment } }, store, signal),
    store.rows(liveLeases, { experiment }, { signal }),
  ]);
  const attemptStart = attemptStartOf(stages);
  const attemptStartMs = attemptStart === null ? undefined : Date.parse(attemptStart);
  const isInAttempt = (stage: Stage): boolean =>
    attemptStartMs === undefined || (isDecided(stage) && stage.stage / 1000 >= attemptStartMs);
  const isAtZero = ({ percents }: Stage): boolean => (arm ? percentIn(percents, arm) === 0 : isAllControl(percents));
  const inForce = stages.filter(isDecided).sort(byPrecedence).at(-1);
  return {
    inForce,
    attemptStartMs,
    isZeroed: !!inForce && isAtZero(inForce) && stages.some((stage) => isInAttempt(stage) && !isAtZero(stage)),
    arm: arm ?? defaultArm(config),
    plan: config.rollout,
    hasGuard: config.rollout.guard && experiment === config.experiment.name,
    hasController: controllers.length > 0,
  };
}
