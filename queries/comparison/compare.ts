// One arm against control: overall, and in each segment.
import type { VerdictSettings } from '../../model/config/verdict.ts';
import type {
  ByArm,
  Changes,
  Comparison,
  Dimension,
  Guardrail,
  HandshakeKind,
  NoAnswer,
  QuantileName,
  Segment,
} from '../../model/verdict.ts';
import { controlArm } from '../../model/record.ts';
import { mapInterval } from '../stats/bounds.ts';
import { quantileChange, type QuantileEvidence, quantileEvidence } from '../stats/latency.ts';
import { type ArmRate, rateChange, rateEvidence } from '../stats/rates.ts';
import type { Level } from '../stats/sequence.ts';
import {
  clientsIn,
  ofArm,
  type Evidence,
  type OutcomesCell,
  pairsOf,
  type Symptom,
  type TimingsCell,
} from './evidence.ts';
import { type Levels, overallLevels, segmentLevels } from './levels.ts';

/** Fewer distinct clients than this never amount to harm, however often they come back. */
export const fewestHurt = 5;
/** Above this share of unknowns, the known full handshakes may not be typical. */
const mostUnknownResumption = 0.05;

const order: readonly Dimension[] = ['overall', 'client_family', 'device', 'network', 'edge', 'fingerprint', 'stage'];
const unpaired: NoAnswer = { kind: 'no_answer', reason: 'no stage has such clients in both arms' };

export interface SegmentCells {
  readonly dimension: Dimension;
  readonly value: string;
  readonly timings: TimingsCell[];
  readonly outcomes: OutcomesCell[];
}

/** A result, with what it takes to say how much more data would settle it. */
export interface Judged {
  readonly segment: Segment;
  readonly cells: SegmentCells;
  readonly rates: Record<Symptom, ByArm<ArmRate>> | undefined;
  readonly tail: QuantileEvidence | undefined;
  readonly levels: Levels;
}

export interface JudgedArm {
  readonly comparison: Comparison;
  readonly overall: Judged;
  readonly segments: readonly Judged[];
}

type Quantiles = Record<QuantileName, QuantileEvidence> | undefined;

export function quantilesOf(timings: readonly TimingsCell[], arm: string, handshakes: HandshakeKind): Quantiles {
  const pairs = pairsOf(
    timings.filter((cell) => cell.handshakes === handshakes),
    arm,
  );
  return pairs.length > 0 ? quantileEvidence(pairs) : undefined;
}

export function changesOf(evidence: Quantiles, level: Level, absent = unpaired): Changes {
  if (!evidence) return { p50: absent, p95: absent, p99: absent };
  const { p50, p95, p99 } = evidence;
  return { p50: quantileChange(p50, level), p95: quantileChange(p95, level), p99: quantileChange(p99, level) };
}

function rateGuardrail(rates: ByArm<ArmRate> | undefined, level: Level, margin: number): Guardrail {
  if (!rates) return unpaired;
  const change = mapInterval(rateChange(rates, level), (share) => 100 * share);
  const harmed = change.low > margin && rates.treatment.groupsHit >= fewestHurt;
  const kind = harmed ? 'harm' : change.high < margin ? 'within' : 'undecided';
  return {
    kind,
    unit: 'percent',
    control: 100 * rates.control.share,
    treatment: 100 * rates.treatment.share,
    change,
    margin,
  };
}

export function tailMarginMs({ margins }: VerdictSettings, controlMs: number): number {
  return Math.max(margins.tail_latency_floor, (controlMs * margins.tail_latency) / 100);
}

function tailGuardrail(tail: QuantileEvidence | undefined, level: Level, settings: VerdictSettings): Guardrail {
  const p95 = tail ? quantileChange(tail, level) : unpaired;
  if (p95.kind === 'no_answer') return p95;
  const { change_ms: change, change_percent: percent } = p95;
  const margin = tailMarginMs(settings, p95.control_ms);
  // A relative margin is as uncertain as control's p95, which only the relative interval allows for.
  const { tail_latency: relative, tail_latency_floor: floor } = settings.margins;
  const within = change.high < floor || (change.high < margin && percent.high < relative);
  const kind = within ? 'within' : change.low > margin && percent.low > relative ? 'harm' : 'undecided';
  return { kind, unit: 'ms', control: p95.control_ms, treatment: p95.treatment_ms, change, margin };
}

function judge(
  cells: SegmentCells,
  arm: string,
  tailKind: HandshakeKind,
  levels: Levels,
  settings: VerdictSettings,
): Judged {
  const pairs = pairsOf(cells.outcomes, arm);
  const rateOf = (symptom: Symptom): ByArm<ArmRate> => {
    const tally = (cell: OutcomesCell) => ({ groups: cell.groups, totals: cell.totals, hits: cell[symptom] });
    return rateEvidence(pairs.map((pair) => ({ control: tally(pair.control), treatment: tally(pair.treatment) })));
  };
  const rates =
    pairs.length > 0 ? { failed_handshakes: rateOf('failed_handshakes'), no_request: rateOf('no_request') } : undefined;
  const all = quantilesOf(cells.timings, arm, 'all');
  const full = tailKind === 'full' ? quantilesOf(cells.timings, arm, 'full') : undefined;
  const tail = (tailKind === 'full' ? full : all)?.p95;
  const untold: NoAnswer = { kind: 'no_answer', reason: 'the edge does not tell full handshakes from resumed ones' };
  const timed = cells.timings.filter((cell) => cell.handshakes === 'all');
  const segment: Segment = {
    dimension: cells.dimension,
    value: cells.value || null,
    clients: clientsIn(pairs.length > 0 ? pairs : pairsOf(timed, arm)),
    latency: {
      full: changesOf(full, levels.changes, tailKind === 'full' ? unpaired : untold),
      all: changesOf(all, levels.changes),
    },
    guardrails: {
      failed_handshakes: rateGuardrail(rates?.failed_handshakes, levels.rates, settings.margins.failed_handshakes),
      no_request: rateGuardrail(rates?.no_request, levels.rates, settings.margins.no_request),
      tail_latency: tailGuardrail(tail, levels.tail, settings),
    },
  };
  return { segment, cells, rates, tail, levels };
}

function segmentsOf({ timings, outcomes }: Evidence): Map<string, SegmentCells> {
  const segments = new Map<string, SegmentCells>();
  const at = ({ dimension, value }: { dimension: string; value: string }): SegmentCells => {
    const key = `${dimension}=${value}`;
    if (!segments.has(key)) segments.set(key, { dimension: dimension as Dimension, value, timings: [], outcomes: [] });
    return segments.get(key)!;
  };
  at({ dimension: 'overall', value: '' });
  for (const cell of timings) at(cell).timings.push(cell);
  for (const cell of outcomes) at(cell).outcomes.push(cell);
  return segments;
}

/** The newest stage on its own: harm that comes with load, or with a new certificate, would drown in earlier ones. */
function newestStage(evidence: Evidence, overall: SegmentCells, arm: string): SegmentCells[] {
  const paired = new Set(pairsOf(overall.outcomes, arm).map(({ control }) => control.stage));
  const newest = evidence.stages.findLast(({ stage }) => paired.has(stage));
  if (!newest || paired.size < 2) return [];
  const own = <T extends { stage: number }>(cells: T[]): T[] => cells.filter(({ stage }) => stage === newest.stage);
  return [
    { dimension: 'stage', value: String(newest.stage), timings: own(overall.timings), outcomes: own(overall.outcomes) },
  ];
}

function tailKindOf(overall: SegmentCells, arm: string): HandshakeKind {
  const known = (name: string): boolean => {
    const cells = overall.outcomes.filter((cell) => cell.arm === name);
    const completed = cells.reduce((total, cell) => total + cell.connections - cell.failed_handshakes_connections, 0);
    return cells.reduce((total, cell) => total + cell.unknown_resumption, 0) <= mostUnknownResumption * completed;
  };
  return known(arm) && known(controlArm) ? 'full' : 'all';
}

export function isHarmed({ guardrails }: Segment): boolean {
  return Object.values(guardrails).some(({ kind }) => kind === 'harm');
}

/** `arms` maps each arm but control to whether it has a say in the decision. */
export function compareArms(
  evidence: Evidence,
  arms: ReadonlyMap<string, boolean>,
  settings: VerdictSettings,
): JudgedArm[] {
  const [whole, ...parts] = segmentsOf(evidence).values();
  const overallCells = whole!;
  // A segment too small to show anything is no test, so made-up fingerprints cannot widen the others' intervals.
  const tested = parts.filter(
    ({ timings, outcomes }) => [...timings, ...outcomes].reduce((sum, cell) => sum + cell.clients, 0) > fewestHurt,
  );
  const levels = segmentLevels(settings, arms.size, tested.length + evidence.stages.length);
  return [...arms].map(([arm, active]) => {
    const tailKind = tailKindOf(overallCells, arm);
    const overall = judge(overallCells, arm, tailKind, overallLevels(settings, arms.size), settings);
    const rank = ({ segment }: Judged): number => order.indexOf(segment.dimension);
    const size = ({ segment }: Judged): number => segment.clients.control + segment.clients.treatment;
    const segments = [...parts, ...newestStage(evidence, overallCells, arm)]
      .map((cells) => judge(cells, arm, tailKind, levels, settings))
      .sort((a, b) => rank(a) - rank(b) || size(b) - size(a) || (a.cells.value < b.cells.value ? -1 : 1));
    const comparison: Comparison = {
      arm,
      active,
      clients: { control: ofArm(evidence.clients, controlArm), treatment: ofArm(evidence.clients, arm) },
      tail_handshakes: tailKind,
      overall: overall.segment,
      // A site sees hundreds of fingerprints. They and the newest stage are tested, and listed only when harmed.
      segments: segments
        .map(({ segment }) => segment)
        .filter((segment) => !['fingerprint', 'stage'].includes(segment.dimension) || isHarmed(segment)),
    };
    return { comparison, overall, segments };
  });
}
