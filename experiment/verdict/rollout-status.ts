// The rollout's status: what people and controllers have decided, as opposed to what visitors have shown.
import type { Config } from '../../model/config/index.ts';
import { type RolloutSettings, rolloutSchema } from '../../model/config/rollout.ts';
import { controlArm } from '../../model/record.ts';
import { attemptStartOf, byPrecedence, defaultArm, isDecided, percentIn } from '../../model/split.ts';
import { type Percents, type Stage, treatmentArms } from '../../model/split.ts';
import type { Store } from '../../model/store.ts';
import { rollbackInAttempt } from '../stages/stages.ts';
import { readKnownStages } from '../stages/sync.ts';

export interface RolloutStatus {
  /** The decision in force; undefined while the config's percents are. */
  readonly inForce: Stage | undefined;
  /** When the latest `--fresh` was. */
  readonly attemptStartMs: number | undefined;
  /** The decision in force took back to 0 what an earlier stage of this attempt had raised. */
  readonly isZeroed: boolean;
  /** This attempt has had a rollback, so only a new attempt or `--force` raises an arm. */
  readonly hasRollback: boolean;
  /** The arm that the plan moves, and whether a command has to name it. */
  readonly arm: string;
  readonly namesArm: boolean;
  readonly plan: RolloutSettings;
  readonly hasGuard: boolean;
  readonly hasController: boolean;
  /** Why no rollout command can move this experiment, if none can. */
  readonly immovable: 'other_experiment' | 'no_arm' | undefined;
}

export const undecided: RolloutStatus = {
  inForce: undefined,
  attemptStartMs: undefined,
  isZeroed: false,
  hasRollback: false,
  arm: 'treatment',
  namesArm: false,
  plan: rolloutSchema.parse({}),
  hasGuard: false,
  hasController: false,
  immovable: undefined,
};

export const isAllControl = (percents: Percents | undefined): boolean =>
  percents !== undefined && percentIn(percents, controlArm) === 100;

const liveLeases = `
  SELECT holder FROM controller_leases WHERE experiment = {experiment:String}
  GROUP BY holder HAVING argMax(expires, renewed) > now64(6)`;

/** The arm that was last raised by itself, or else the config's; but not one at 0% while another has clients. */
function armUnderWay(config: Config, attempt: readonly Stage[]): string {
  const arms = treatmentArms(config.experiment);
  const splits = attempt.map(({ percents }) => percents);
  const raised = splits
    .slice(1)
    .map((percents, at) => arms.filter((arm) => percentIn(percents, arm) > percentIn(splits[at]!, arm)))
    .findLast((own) => own.length === 1);
  const last = splits.findLast((percents) => !isAllControl(percents)) ?? {};
  return [...(raised ?? []), defaultArm(config), ...arms].find((arm) => percentIn(last, arm) > 0) ?? defaultArm(config);
}

/**
 * Reads the store's stages and this machine's, so that an abort counts before the store has heard of it. With `arm`,
 * the rollout is that arm's alone, and is stopped when that arm is set to 0.
 */
export async function readRolloutStatus(
  store: Store,
  config: Config,
  { experiment, arm, signal }: { experiment: string; arm?: string | undefined; signal?: AbortSignal | undefined },
): Promise<RolloutStatus> {
  const [stages, controllers] = await Promise.all([
    readKnownStages({ ...config, experiment: { ...config.experiment, name: experiment } }, store, signal),
    store.rows(liveLeases, { experiment }, { signal }),
  ]);
  const attemptStart = attemptStartOf(stages);
  const attemptStartMs = attemptStart === null ? undefined : Date.parse(attemptStart);
  const attempt = stages
    .filter((stage) => attemptStartMs === undefined || (isDecided(stage) && stage.stage / 1000 >= attemptStartMs))
    .sort(byPrecedence);
  const isAtZero = ({ percents }: Stage): boolean => (arm ? percentIn(percents, arm) === 0 : isAllControl(percents));
  const inForce = stages.filter(isDecided).sort(byPrecedence).at(-1);
  const moving = arm ?? armUnderWay(config, attempt);
  const [arms, isConfigured] = [treatmentArms(config.experiment), experiment === config.experiment.name];
  return {
    inForce,
    attemptStartMs,
    isZeroed: !!inForce && isAtZero(inForce) && !attempt.every(isAtZero),
    hasRollback: rollbackInAttempt(stages) !== undefined,
    arm: moving,
    namesArm: arms.length > 1 && moving !== (config.rollout.arm ?? 'treatment'),
    plan: config.rollout,
    hasGuard: config.rollout.guard && isConfigured,
    hasController: controllers.length > 0,
    immovable: !isConfigured ? 'other_experiment' : arms.length === 0 ? 'no_arm' : undefined,
  };
}
