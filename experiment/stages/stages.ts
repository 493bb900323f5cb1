// Deciding a stage. All of it is local: syncStages tells the other machines.
import { randomInt } from 'node:crypto';
import { hostname, userInfo } from 'node:os';
import { InputError } from '../../model/errors.ts';
import { fitRanges, type Ranges } from '../../model/ranges.ts';
import {
  type ArmChoice,
  attemptStartOf,
  configuredSplit,
  defaultArm,
  isDecided,
  mintStageId,
  percentIn,
  type Percents,
  percentsOf,
  type Stage,
  type StageCause,
  treatmentArms,
  widthsOf,
} from '../../model/split.ts';
import { type AbortNote, markAbort } from './aborts.ts';
import { currentDecision, currentSplit, forcedIds, localRanks, localStages, type RolloutHome } from './split-file.ts';
import { saveStage, sharedFolderOf } from './split-file.ts';

export interface StageDecision {
  readonly cause: Exclude<StageCause, 'config' | 'served'>;
  readonly percents: Percents;
  readonly verdict?: string | undefined;
  readonly reasons?: readonly string[];
  /** Sets the connections so far aside. */
  readonly fresh?: boolean | undefined;
  /** The ids of the objections that `--force` overrides. */
  readonly forced?: readonly string[];
  /** The stage that the decision was based on, where time has passed since: an abort made meanwhile then prevails. */
  readonly basis?: Pick<Stage, 'last_abort'>;
}

/** Whether the stage is an abort or a rollback. */
export function isRetreat(stage: Pick<Stage, 'cause'> | undefined): boolean {
  return stage?.cause === 'abort' || stage?.cause === 'rollback';
}

/** The newest rollback since the last `--fresh`, among stages in order of precedence. */
export function rollbackInAttempt(stages: readonly Stage[]): Stage | undefined {
  const startMs = Date.parse(attemptStartOf(stages) ?? '') || 0;
  return stages.findLast(({ cause, stage }) => cause === 'rollback' && stage / 1000 >= startMs);
}

/** Who decides, for the history: `user@host`. */
export function actor(): string {
  try {
    return `${userInfo().username}@${hostname()}`;
  } catch {
    // A container may run as a user that has no name.
    return hostname();
  }
}

/** A certificate fault's id is `certificate ARM CODE CHAIN`. */
export const isCertificateId = (id: string): boolean => id.startsWith('certificate ');

/** The forced certificate faults that carry over to this decision. Each does until its arm goes back to 0. */
function stillForced(config: RolloutHome, { percents }: StageDecision): string[] {
  return forcedIds(config).filter((id) => isCertificateId(id) && percentIn(percents, id.split(' ')[1]!) > 0);
}

/** Each arm's clients. With everyone in control there are none to read, so an abort works over a damaged stage. */
function rangesFor(config: RolloutHome, percents: Percents): { ranges?: Ranges } {
  return percents.control === 100 ? {} : { ranges: fitRanges(currentDecision(config).ranges, widthsOf(percents)) };
}

/**
 * Saves an abort or a rollback, and marks it for Envoy. If it cannot be saved, as on a full disk, the mark suffices.
 */
function saveRetreat(config: RolloutHome, stage: Stage): void {
  const mark = (note?: AbortNote): boolean =>
    markAbort(sharedFolderOf(config), stage.experiment, stage.stage, { time: new Date(stage.time), note });
  try {
    saveStage(config, stage);
  } catch (error) {
    if (mark({ actor: stage.actor, reasons: stage.reasons })) return;
    throw error;
  }
  if (stage.percents.control === 100) mark();
}

export function decideStage(config: RolloutHome, decision: StageDecision, now = new Date()): Stage {
  const known = localRanks(config);
  const id = mintStageId(known, now.getTime(), randomInt(1000));
  // A new attempt starts at the time inside the id, not at `now`: the verdict compares that start with stage ids, and
  // those keep rising on a machine whose clock is behind.
  const idTime = new Date(Math.floor(id / 1000)).toISOString();
  const stage: Stage = {
    experiment: config.experiment.name,
    stage: id,
    last_abort: isRetreat(decision) ? id : ((decision.basis ?? known.at(-1))?.last_abort ?? 0),
    time: now.toISOString(),
    percents: decision.percents,
    cause: decision.cause,
    actor: actor(),
    verdict: decision.verdict ?? null,
    reasons: [...(decision.reasons ?? [])],
    evidence_since: decision.fresh ? idTime : attemptStartOf(localStages(config)),
    forced: [...new Set([...stillForced(config, decision), ...(decision.forced ?? [])])],
    ...rangesFor(config, decision.percents),
  };
  (isRetreat(decision) ? saveRetreat : saveStage)(config, stage);
  return stage;
}

/** Enters the config's split in the history, unless it is there already or a decision has replaced it. */
export function noteConfiguredStage(config: RolloutHome, now = new Date()): void {
  const split = configuredSplit(config.experiment);
  const noted = history(config).findLast(({ cause }) => cause === 'config');
  if (localRanks(config).some(isDecided) || noted?.stage === split.stage) return;
  const origin = { cause: 'config', actor: actor(), time: now.toISOString() } as const;
  saveStage(config, {
    ...split,
    ...origin,
    last_abort: 0,
    verdict: null,
    reasons: [],
    evidence_since: null,
    forced: [],
    ...rangesFor(config, split.percents),
  });
}

/** Oldest first. */
export function history(config: RolloutHome): Stage[] {
  return localStages(config).sort((a, b) => Date.parse(a.time) - Date.parse(b.time) || a.stage - b.stage);
}

export function allControl(config: RolloutHome): Percents {
  return percentsOf(config.experiment, () => 0);
}

/** The arm that `set` and `auto` move. Among several it must be named, or be called `treatment`. */
export function movingArm(config: ArmChoice, asked?: string): string {
  const arms = treatmentArms(config.experiment);
  if (arms.length === 0) throw new InputError('the experiment has no arm besides control, so there is nothing to move');
  const arm = asked ?? defaultArm(config);
  const isGuess = (asked ?? config.rollout.arm) === undefined && arms.length > 1 && arm !== 'treatment';
  if (arms.includes(arm) && !isGuess) return arm;
  throw new InputError(
    isGuess ? 'the experiment has several arms besides control' : `${arm} is not an arm that can be moved`,
    `Name one of ${arms.join(', ')} with --arm or rollout.arm. Control takes what they leave.`,
  );
}

/** The current split with `arm` at `percent`. */
export function percentsWith(config: RolloutHome, arm: string, percent: number): Percents {
  const current = currentSplit(config).percents;
  const percents = percentsOf(config.experiment, (name) => (name === arm ? percent : percentIn(current, name)));
  if (percents.control! < 0) {
    const room = Math.round((percent + percents.control!) * 100) / 100;
    throw new InputError(
      `${arm} cannot have ${percent}%: the other arms leave ${room}%`,
      'Lower them first, with rollout set PERCENT --arm NAME.',
    );
  }
  return percents;
}
