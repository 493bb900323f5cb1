// Where a rollout stands, and what to do next.
import { type RolloutSettings, rolloutSchema } from '../../model/config/rollout.ts';
import { controlArm } from '../../model/record.ts';
import { describePercents, percentIn, type Percents, samePercents, type Stage } from '../../model/split.ts';
import type { Decision, RolloutReport, RolloutState } from '../../model/verdict.ts';
import { type Evidence, ofArm, type StageEvidence } from '../../queries/comparison/evidence.ts';
import { isRetreat } from '../stages/stages.ts';
import { age, withdrawalSentence } from './words.ts';

/** What people and controllers have decided, as opposed to what visitors have shown. */
export interface Standing {
  /** The decision in force; undefined while the config's percents are. */
  readonly inForce: Stage | undefined;
  /** When the latest `--fresh` was. */
  readonly attemptStartMs: number | undefined;
  /** The decision in force took back to 0 what an earlier stage of this attempt had raised. */
  readonly isZeroed: boolean;
  /** The arm that the plan moves. */
  readonly arm: string;
  readonly plan: RolloutSettings;
  readonly hasGuard: boolean;
  readonly hasController: boolean;
}

export const undecided: Standing = {
  inForce: undefined,
  attemptStartMs: undefined,
  isZeroed: false,
  arm: 'treatment',
  plan: rolloutSchema.parse({}),
  hasGuard: false,
  hasController: false,
};

export const isAllControl = (percents: Percents | undefined): boolean =>
  percents !== undefined && percentIn(percents, controlArm) === 100;

export function percentsInForce({ inForce }: Standing, stages: readonly StageEvidence[]): Percents | undefined {
  return inForce?.percents ?? stages.at(-1)?.percents;
}

/** The stage in force, if it took a rollout back to 0: an abort, a rollback, or `set 0` once clients had been moved. */
export function withdrawalOf(standing: Standing, stages: readonly StageEvidence[]): Stage | undefined {
  const { inForce, isZeroed, attemptStartMs } = standing;
  if (isZeroed || isRetreat(inForce)) return inForce;
  // An edge may have served the config's percents without entering them in the history.
  const wasServed = attemptStartMs === undefined && stages.some(({ percents }) => percents && !isAllControl(percents));
  return wasServed && isAllControl(inForce?.percents) ? inForce : undefined;
}

/** What the last stage of the plan still lacks, in words; undefined once it has had its minimums. */
function lackOfLastStage({ inForce, arm, plan }: Standing, { stages, nowMs }: Evidence): string | undefined {
  const current = stages.at(-1);
  if (!current?.percents || (inForce && !samePercents(inForce.percents, current.percents)))
    return 'No edge has reported from the last stage yet.';
  const step = plan.stages.at(-1)!;
  const beganMs = Math.max(current.fromMs, inForce ? Date.parse(inForce.time) : 0);
  const leftMs = (step.min_time ?? plan.min_time) - Math.max(0, nowMs - beganMs);
  if (leftMs > 0) return `The last stage is watched for another ${age(leftMs)}.`;
  // At 100% no comparison is being gathered, so there is no number of clients to wait for.
  const [clients, least] = [ofArm(current.clients, arm), step.min_clients ?? plan.min_clients];
  const isShort = percentIn(current.percents, arm) < 100 && clients < least;
  return isShort ? `The last stage has had ${clients} of its minimum of ${least} clients.` : undefined;
}

/** The pace's word on the step to the plan's next stage. */
export interface NextStep {
  /** The evidence allows it. The stage's minimums bind only a controller. */
  readonly isShown: boolean;
  /** What a controller still waits for. */
  readonly lack: string | undefined;
}

/** `isHeld` says that something besides a lack of evidence stands against advancing. */
export function reportRollout(
  standing: Standing,
  evidence: Evidence,
  decision: Decision,
  isHeld: boolean,
  step: NextStep = { isShown: decision === 'advance', lack: undefined },
): RolloutReport {
  const { arm, plan, hasGuard, hasController } = standing;
  const percents = percentsInForce(standing, evidence.stages);
  const guarded = hasGuard || hasController;
  const report = (state: RolloutState, summary: string, command: string | null, why: string): RolloutReport => ({
    state,
    summary,
    percents: percents ?? null,
    guarded,
    next: { command: command && `firstflight ${command}`, why },
  });

  const withdrawal = withdrawalOf(standing, evidence.stages);
  if (withdrawal) {
    const state = withdrawal.cause === 'rollback' ? 'rolled_back' : 'aborted';
    const why = 'Once the cause is dealt with, this begins a new attempt.';
    return report(state, withdrawalSentence(withdrawal), 'rollout auto --fresh', why);
  }
  const at = percents ? describePercents(percents) : 'an unknown split';
  if (decision === 'rollback' && !isAllControl(percents)) {
    return report('harmed', `Visitors are being harmed at ${at}.`, 'rollout abort', 'This puts everyone in control.');
  }
  if (decision === 'invalid') {
    const why = 'Mend what the reasons name, and then begin a new attempt with this.';
    return report('invalid', 'The arms cannot be compared.', 'rollout auto --fresh', why);
  }
  if (isAllControl(percents) || (!percents && evidence.stages.length === 0)) {
    const summary = 'The rollout has not started.';
    if (isHeld) return report('not_started', summary, 'status', 'Records must be arriving from every edge first.');
    if (hasController) return report('not_started', summary, null, 'The controller is about to take the first stage.');
    return report('not_started', summary, 'rollout auto', 'This takes the first stage, and the others as they pass.');
  }
  if (isHeld) return report('waiting', `The rollout is held at ${at}.`, 'status', 'See to the reasons for the hold.');

  const percent = percents ? percentIn(percents, arm) : 0;
  const next = plan.stages.find((stage) => stage.percent > percent);
  if (next ? !step.isShown : decision !== 'advance' && percent < 100) {
    const summary = `The rollout is gathering evidence at ${at}.`;
    return guarded
      ? report('waiting', summary, null, step.lack ?? 'Wait for more clients.')
      : report('waiting', summary, 'rollout auto', 'Nothing would roll back on harm now. This does, and advances.');
  }
  if (next) {
    const summary = `It is safe to go on from ${at}${decision === 'advance' ? '' : ` to ${next.percent}%`}.`;
    const why = `This takes the next stage.${step.lack ? ` A controller would wait: ${step.lack}` : ''}`;
    return hasController
      ? report('advancing', summary, null, `The controller goes to ${next.percent}% once this stage has had its time.`)
      : report('advancing', summary, `rollout set ${next.percent}`, why);
  }
  const lack = lackOfLastStage(standing, evidence);
  if (lack) return report('waiting', `The rollout is in its last stage, at ${at}.`, null, lack);
  // A controller ends with the rollout, so only the guard counts from here on.
  if (hasGuard) return report('complete', `The rollout is complete, at ${at}.`, null, 'The guard goes on watching.');
  const summary = `The rollout is complete, at ${at}, and nothing would roll back a bad renewal.`;
  return report('unguarded', summary, 'reload', 'Set rollout.guard: true in the config, and apply it with this.');
}
