// One arm against control: overall, and in each segment.
import type { VerdictSettings } from '../../model/config/verdict.ts';
import { controlArm } from '../../model/record.ts';
import {
  type ByArm,
  type Comparison,
  type Dimension,
  type Guardrail,
  type GuardrailName,
  guardrailNames,
  type HandshakeKind,
  type NoAnswer,
  type Segment,
} from '../../model/verdict.ts';
import { sum } from '../stats/clusters.ts';
import type { ArmRate } from '../stats/rates.ts';
import {
  type ArmCell,
  clientsIn,
  type Evidence,
  ofArm,
  type OutcomesCell,
  pairsOf,
  type Symptom,
  symptoms,
  type TimingsCell,
} from './evidence.ts';
import { failureKinds, failuresOf, fewestHurt } from './failures.ts';
import { guardrails, type Readings } from './guardrails.ts';
import { type Levels, overallLevels, segmentLevels } from './levels.ts';
import { farthestOf, latencyOf, timedClients, timesOf } from './times.ts';

/**
 * The largest share of handshakes not known to be full or resumed. Above it, the known full ones may not be typical.
 */
const mostUnknownResumption = 0.05;
/** Segments in a verdict, shared among its arms. It keeps the JSON under a megabyte; those left out are still tested. */
const mostListed = 120;

const order: readonly Dimension[] = ['overall', 'client_family', 'device', 'network', 'edge', 'fingerprint', 'stage'];
const untold: NoAnswer = { kind: 'no_answer', reason: 'the edge does not tell full handshakes from resumed ones' };

/**
 * The dimensions whose failures are counted by JA4, and whose times by User-Agent. Where a JA4 points to no single
 * family or device, its failures get a value of their own, not "unknown": the same clients' times are under the names
 * that they gave.
 */
const byJa4 = ['client_family', 'device'];
const untoldByJa4 = '(not told by JA4)';
const sharesJa4: NoAnswer = {
  kind: 'no_answer',
  reason: 'their JA4 does not tell these clients from others, so their failures count under that fingerprint',
};

export interface SegmentCells {
  readonly dimension: Dimension;
  readonly value: string;
  readonly timings: TimingsCell[];
  readonly outcomes: OutcomesCell[];
  /** The same handshakes by network class. Only `overall` has them. */
  readonly byNetwork?: readonly TimingsCell[];
}

/** A result, with what it takes to say how much more data would settle it. */
export interface Judged {
  readonly segment: Segment;
  readonly cells: SegmentCells;
  readonly rates: Record<Symptom, ByArm<ArmRate>> | undefined;
  readonly readings: Readings;
  readonly levels: Levels;
}

export interface JudgedArm {
  readonly comparison: Comparison;
  readonly overall: Judged;
  readonly segments: readonly Judged[];
}

/**
 * Compares the arms in one segment. `tailKind` is `all` where the edge does not tell full handshakes from resumed ones.
 */
export function judgeSegment(
  cells: SegmentCells,
  arm: string,
  tailKind: HandshakeKind,
  levels: Levels,
  settings: VerdictSettings,
): Judged {
  const pairs = pairsOf(cells.outcomes, arm);
  const timed = cells.timings.filter((cell) => cell.handshakes === 'all');
  const times = timesOf(tailKind === 'full' ? cells.timings : timed, arm);
  const farthest = cells.byNetwork && farthestOf(cells.byNetwork, arm);
  const readings: Readings = { failures: failuresOf(pairs), plain: times[tailKind], net: times.net, farthest };
  const question = { level: levels.guardrails, margins: settings.margins };
  const isUntold = byJa4.includes(cells.dimension) && cells.outcomes.length === 0;
  const judge = (name: GuardrailName): Guardrail =>
    isUntold && symptoms.some((symptom) => symptom === name) ? sharesJa4 : guardrails[name].judge(readings, question);
  const [seen, named] = [clientsIn(pairs), clientsIn(pairsOf(timed, arm))];
  const segment: Segment = {
    dimension: cells.dimension,
    value: cells.value || null,
    clients: pairs.length === 0 || (byJa4.includes(cells.dimension) && named.control > seen.control) ? named : seen,
    timed_clients: timedClients(cells.timings, arm, tailKind),
    ...latencyOf(times, levels, tailKind === 'full' ? undefined : untold),
    guardrails: Object.fromEntries(guardrailNames.map((name) => [name, judge(name)])) as Record<
      GuardrailName,
      Guardrail
    >,
  };
  return { segment, cells, rates: readings.failures?.plain, readings, levels };
}

type Cells = Pick<Evidence, 'timings' | 'outcomes'>;

export function overallOf({ timings, outcomes }: Cells): SegmentCells {
  const by = <T extends ArmCell>(name: Dimension, cells: readonly T[]): T[] =>
    cells.filter(({ dimension }) => dimension === name);
  return {
    dimension: 'overall',
    value: '',
    timings: by('overall', timings),
    outcomes: by('overall', outcomes),
    byNetwork: by('network', timings),
  };
}

function segmentsOf({ timings, outcomes }: Cells): SegmentCells[] {
  const segments = new Map<string, SegmentCells>();
  const at = ({ dimension, value }: ArmCell): SegmentCells => {
    const key = `${dimension}=${value}`;
    if (!segments.has(key)) segments.set(key, { dimension: dimension as Dimension, value, timings: [], outcomes: [] });
    return segments.get(key)!;
  };
  for (const cell of timings) at(cell).timings.push(cell);
  for (const cell of outcomes) {
    at({ ...cell, value: cell.value || (byJa4.includes(cell.dimension) ? untoldByJa4 : '') }).outcomes.push(cell);
  }
  return [...segments.values()].filter(({ dimension }) => dimension !== 'overall');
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

export function tailKindOf(overall: SegmentCells, arm: string): HandshakeKind {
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

/** In percent, the full handshakes whose network is known, which are those with the visitor's own round trip. */
function roundTripsKnown({ timings }: Evidence, arm: string): number | null {
  const count = (dimension: string, isCounted: (value: string) => boolean): number =>
    timings
      .filter((cell) => cell.dimension === dimension && cell.handshakes === 'full' && isCounted(cell.value))
      .reduce((total, cell) => total + (cell.arm === arm || cell.arm === controlArm ? sum(cell.totals) : 0), 0);
  const all = count('network', () => true);
  return all > 0 ? (100 * count('network', (value) => value !== '')) / all : null;
}

/** At most `most` of the segments, in their order: the harmed ones, then the largest of each dimension in turn. */
function listed(segments: readonly Segment[], most: number): Segment[] {
  // A site sees hundreds of fingerprints. They, and what repeats other segments' clients, are listed only when harmed.
  const wanted = segments.filter(
    (one) => isHarmed(one) || !(['fingerprint', 'stage'].includes(one.dimension) || one.value === untoldByJa4),
  );
  const turns = [...Map.groupBy(wanted, (one) => `${one.dimension} ${isHarmed(one)}`).values()]
    .flatMap((own) => own.map((segment, turn) => ({ segment, turn })))
    .sort((a, b) => +isHarmed(b.segment) - +isHarmed(a.segment) || a.turn - b.turn);
  const kept = new Set(turns.slice(0, most).map(({ segment }) => segment));
  return wanted.filter((segment) => kept.has(segment));
}

/** Compares each arm with control. `arms` maps each to whether it counts in the decision. `judge` may cache. */
export function compareArms(
  evidence: Evidence,
  arms: ReadonlyMap<string, boolean>,
  settings: VerdictSettings,
  judge = judgeSegment,
): JudgedArm[] {
  const [overallCells, parts] = [overallOf(evidence), segmentsOf(evidence)];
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
      round_trips_known_percent: roundTripsKnown(evidence, arm),
      failures: failureKinds(pairsOf(overallCells.outcomes, arm)),
      overall: overall.segment,
      segments: listed(
        segments.map(({ segment }) => segment),
        Math.floor(mostListed / arms.size),
      ),
    };
    return { comparison, overall, segments };
  });
}
