// From evidence to typed findings. next.ts makes a move of them, and report.ts puts both into words.
import { measuringPercent } from '../../model/config/rollout.ts';
import type { VerdictSettings } from '../../model/config/verdict.ts';
import { controlArm } from '../../model/record.ts';
import { isDecided, percentIn, type Percents, samePercents, type Stage } from '../../model/split.ts';
import type {
  Breakage,
  Comparison,
  Decision,
  Freshness,
  GuardrailName,
  MeasuredGuardrail,
} from '../../model/verdict.ts';
import {
  guardrailNames,
  type Recent,
  type RecentFinding,
  type Segment,
  type StageReport,
} from '../../model/verdict.ts';
import { checkFreshness, checkStages } from '../../queries/comparison/checks.ts';
import { compareArms, type JudgedArm, judgeSegment } from '../../queries/comparison/compare.ts';
import { type Evidence, ofArm, type StageEvidence } from '../../queries/comparison/evidence.ts';
import { isRetreat } from '../stages/stages.ts';
import { clientsNeeded, lackAt, type Lacks } from './needed.ts';
import type { BorrowedCertificate } from './own-certificate.ts';
import { hasMetNearlyAll, type Population } from './population.ts';
import { isAllControl, type RolloutStatus, undecided } from './rollout-status.ts';

/** A reason against advancing that more clients would not remove. */
export type Hold =
  | { readonly kind: 'recent'; readonly finding: RecentFinding }
  | { readonly kind: 'stale' | 'unannounced' | 'restarting' }
  /** The edges disagree on what they serve. */
  | { readonly kind: 'unsettled'; readonly how: string }
  /** The store refused a statement, as for lack of memory. */
  | { readonly kind: 'unread'; readonly what: string; readonly cause: string };

/** A reason why the arms cannot be compared. */
export type Fault = { readonly kind: 'split'; readonly stage: StageReport } | BorrowedCertificate;

/** All that a decision is made from. The guard's quick check has only `recent` and `status`. */
export interface Observations {
  readonly settings: VerdictSettings;
  readonly evidence: Evidence;
  /** From `judgeArms`. */
  readonly arms: readonly JudgedArm[];
  readonly breakages?: readonly Breakage[];
  readonly recent?: Recent;
  readonly status?: RolloutStatus;
  readonly population?: Population | undefined;
  readonly holds?: readonly Hold[];
  readonly faults?: readonly Fault[];
}

export interface GuardrailFinding {
  readonly name: GuardrailName;
  readonly guardrail: MeasuredGuardrail;
  readonly segment: Segment;
}

export interface ArmFindings {
  readonly comparison: Comparison;
  readonly harm: readonly GuardrailFinding[];
  /** Some stage has had clients in this arm and in control. */
  readonly isPaired: boolean;
  /** What keeps the arm from `advance`. */
  readonly lacks: Lacks;
  /** The guardrails that pass without being settled, because no more clients are coming. */
  readonly waived: readonly GuardrailName[];
  /** What keeps the split from rising: under `pace: risk` to `percent`, and without that, on the full margins. */
  lacksBefore(percent?: number): Lacks;
}

export interface Findings {
  readonly decision: Decision;
  readonly arms: readonly ArmFindings[];
  readonly breakages: readonly Breakage[];
  readonly recent: Recent;
  readonly faults: readonly Fault[];
  readonly holds: readonly Hold[];
  readonly stages: readonly StageReport[];
  readonly freshness: Freshness;
  readonly status: RolloutStatus;
  /** The split in force. */
  readonly percents: Percents | undefined;
  /** The stage in force, if it took the rollout back to 0. */
  readonly withdrawal: Stage | undefined;
  /**
   * The age of the stage in force, and the moving arm's clients in it. Those are undefined until an edge reports it.
   */
  readonly progress: { readonly ms: number; readonly clients: number | undefined };
  readonly population: Population | undefined;
}

function armsIn({ percents, clients }: StageEvidence): string[] {
  const shares = percents ?? clients;
  return Object.keys(shares).filter((arm) => arm !== controlArm && shares[arm]! > 0);
}

/**
 * Compares each arm with control. Those of the newest split are active, or after a rollback those of the one before.
 */
export function judgeArms(evidence: Evidence, settings: VerdictSettings, judge = judgeSegment): JudgedArm[] {
  const perStage = evidence.stages.map(armsIn);
  const active = perStage.findLast((arms) => arms.length > 0) ?? [];
  return compareArms(evidence, new Map(perStage.flat().map((arm) => [arm, active.includes(arm)])), settings, judge);
}

export function guardrailsIn(kind: MeasuredGuardrail['kind'], segments: readonly Segment[]): GuardrailFinding[] {
  return segments.flatMap((segment) =>
    guardrailNames.flatMap((name) => {
      const guardrail = segment.guardrails[name];
      return guardrail.kind === kind ? { name, guardrail, segment } : [];
    }),
  );
}

export const harmIn = ({ overall, segments }: Comparison): GuardrailFinding[] =>
  guardrailsIn('harm', [overall, ...segments]);

/**
 * Whether a guardrail's estimate is beyond its margin, and hardly by chance. A lack of clients does not excuse that.
 */
function looksWorse({ overall: { segment, readings } }: JudgedArm, name: GuardrailName): boolean {
  const guardrail = segment.guardrails[name];
  if (guardrail.kind === 'no_answer' || guardrail.change.estimate <= guardrail.margin) return false;
  const rate = name === 'tail_latency' ? undefined : readings.failures?.viable[name];
  return (
    guardrail.change.low > 0 ||
    (!!rate && rate.treatment.groupsHit >= 3 && rate.treatment.share > 3 * rate.control.share)
  );
}

function assessArm(judged: JudgedArm, percents: Percents | undefined, observed: Observations): ArmFindings {
  const { comparison } = judged;
  const { settings, population, status = undecided } = observed;
  const open: Lacks = comparison.active ? clientsNeeded(judged, percents, settings) : new Map();
  const unexcused = (lacks: Lacks): Lacks =>
    hasMetNearlyAll(population) ? new Map([...lacks].filter(([name]) => looksWorse(judged, name))) : lacks;
  // Guardrails are waived only for an arm that is large enough to have met the site's clients itself.
  const enough = Math.min(measuringPercent, status.plan.stages.at(-1)!.percent, percentIn(percents ?? {}, controlArm));
  const isPaired = !!judged.overall.rates;
  const lacks = isPaired && percentIn(percents ?? {}, comparison.arm) >= enough ? unexcused(open) : open;
  return {
    comparison,
    harm: harmIn(comparison),
    isPaired,
    lacks,
    waived: [...open.keys()].filter((name) => !lacks.has(name)),
    lacksBefore: (percent) => unexcused(percent === undefined ? open : lackAt(judged, percent, percents, settings)),
  };
}

/** The stage in force, if it is an abort, a rollback, or `set 0` after clients had been moved. */
function withdrawalOf({ inForce, isZeroed, attemptStartMs }: RolloutStatus, { stages }: Evidence): Stage | undefined {
  if (isZeroed || isRetreat(inForce)) return inForce;
  // An edge may have served the config's percents without entering them in the history.
  const wasServed = attemptStartMs === undefined && stages.some(({ percents }) => percents && !isAllControl(percents));
  return wasServed && isAllControl(inForce?.percents) ? inForce : undefined;
}

function progressOf({ inForce, arm }: RolloutStatus, { stages, nowMs }: Evidence): Findings['progress'] {
  const last = stages.at(-1);
  // A change of certificates continues the decision under an id of its own.
  const isInForce = ({ stage, percents = {} }: StageEvidence): boolean =>
    !inForce ||
    stage === inForce.stage ||
    (!isDecided({ ...inForce, stage }) && samePercents(percents, inForce.percents));
  const stage = last && isInForce(last) ? last : undefined;
  const beganMs = Math.max(stage?.fromMs ?? 0, inForce ? Date.parse(inForce.time) : 0);
  return { ms: Math.max(0, nowMs - beganMs), clients: stage && ofArm(stage.clients, arm) };
}

function decisionOf({ arms, recent, withdrawal, faults, holds, percents }: Omit<Findings, 'decision'>): Decision {
  const active = arms.filter(({ comparison }) => comparison.active);
  // Going back is safe even on doubtful data, and harm can itself upset the split, so it outranks the checks.
  if (active.some(({ harm }) => harm.length > 0) || recent.findings.some(({ kind }) => kind === 'harm'))
    return 'rollback';
  // The rows that showed the harm may have expired, or been set aside when the certificate was replaced.
  if (withdrawal?.cause === 'rollback') return 'rollback';
  if (faults.length > 0) return 'invalid';
  if (withdrawal || holds.length > 0 || active.length === 0 || isAllControl(percents)) return 'wait';
  return active.every(({ lacks }) => lacks.size === 0) ? 'advance' : 'wait';
}

export function assess(observed: Observations): Findings {
  const { evidence, settings, population, status = undecided, breakages = [] } = observed;
  const { recent = { clean: true, clients: 0, findings: [] } } = observed;
  const [stages, freshness] = [checkStages(evidence), checkFreshness(evidence, settings)];
  const current = evidence.stages.at(-1);
  const percents = status.inForce?.percents ?? current?.percents;
  const withdrawal = withdrawalOf(status, evidence);
  const doubts = withdrawal ? [] : recent.findings.filter(({ kind }) => kind !== 'harm');
  const findings: Omit<Findings, 'decision'> = {
    arms: observed.arms.map((judged) => assessArm(judged, percents, observed)),
    faults: [
      ...stages.flatMap((stage) => (stage.split === 'mismatch' ? ({ kind: 'split', stage } as const) : [])),
      ...(observed.faults ?? []),
    ],
    holds: [
      ...doubts.map((finding) => ({ kind: 'recent', finding }) as const),
      ...(freshness.fresh ? [] : [{ kind: 'stale' } as const]),
      ...(observed.holds ?? []),
      ...(current && !current.percents ? [{ kind: 'unannounced' } as const] : []),
    ],
    progress: progressOf(status, evidence),
    ...{ breakages, recent, stages, freshness, status, percents, withdrawal, population },
  };
  return { ...findings, decision: decisionOf(findings) };
}
