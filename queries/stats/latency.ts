// The change in a quantile of handshake time. An interval for the share of handshakes below the quantile, clustered by
// client, is read back through the histogram (Woodruff's method, as in Deng et al. 2018).
import { type ByArm, type Change, type Interval, type QuantileName, quantiles } from '../../model/verdict.ts';
import { difference, mapInterval, rankBounds } from './bounds.ts';
import { type Numbers, pool, stageWeights, sum } from './clusters.ts';
import { cumulative, type Histogram, quantileMs } from './histogram.ts';
import { boundary, type Level, pairedSize } from './sequence.ts';

/** A client with more handshakes than this is represented by a random sample of them. */
export const handshakesPerClient = 20;
/** With fewer effective clients beyond a quantile, neither it nor its variance can be trusted. */
export const clientsInTail = 10;
/** The measured variance and the worst case count equally at this many effective clients in the tail. */
const trustedFrom = 20;

/** One arm's sampled handshakes in one stage. */
export interface Timings extends Histogram {
  readonly groups: Numbers;
  /** By group: handshakes, and those slower than each quantile of these same timings. */
  readonly totals: Numbers;
  readonly over_p50: Numbers;
  readonly over_p95: Numbers;
  readonly over_p99: Numbers;
}

interface ArmQuantile {
  readonly shares: Float64Array;
  /** Independent observations that the arm is worth at this quantile. */
  readonly size: number;
  readonly inTail: number;
}

/** Both arms at one quantile, ready for an interval at any level. */
export interface QuantileEvidence extends ByArm<ArmQuantile> {
  readonly name: QuantileName;
}

/** `stages` holds those with handshakes in both arms, at least one. */
export function quantileEvidence(stages: readonly ByArm<Timings>[]): Record<QuantileName, QuantileEvidence> {
  const weights = stageWeights(
    stages.map(({ control, treatment }) => ({ control: sum(control.totals), treatment: sum(treatment.totals) })),
  );
  const armOf = (timings: readonly Timings[]): ((name: QuantileName) => ArmQuantile) => {
    const shares = cumulative(timings, weights);
    return (name) => {
      const tallies = timings.map((own) => ({ groups: own.groups, totals: own.totals, hits: own[`over_${name}`] }));
      const { unrelated, alike, measured } = pool(tallies, weights);
      const inTail = alike * (1 - quantiles[name]);
      // A thin tail that happens to lack a busy client gives a low quantile and a low variance at once.
      const seen = measured === Infinity ? alike : measured;
      const cautious = (inTail + trustedFrom) / (inTail / seen + trustedFrom / alike);
      return { shares, size: Math.min(unrelated, seen, cautious), inTail };
    };
  };
  const [control, treatment] = [armOf(stages.map((s) => s.control)), armOf(stages.map((s) => s.treatment))];
  const at = (name: QuantileName): QuantileEvidence => ({ name, control: control(name), treatment: treatment(name) });
  return { p50: at('p50'), p95: at('p95'), p99: at('p99') };
}

/** How many times the data it takes to fill the thinner arm's tail; 1 or less once it is. */
export function tailShortfall({ control, treatment }: QuantileEvidence): number {
  return clientsInTail / Math.min(control.inTail, treatment.inTail);
}

/** Each arm's quantile in ms; with `growth`, as it would be with that many times the clients. */
export function quantileBounds(evidence: QuantileEvidence, level: Level, growth = 1): ByArm<Interval> {
  const z = boundary(growth * pairedSize(evidence.control.size, evidence.treatment.size), level);
  const bounds = ({ shares, size }: ArmQuantile): Interval =>
    mapInterval(rankBounds(quantiles[evidence.name], growth * size, z), (rank) => quantileMs(shares, rank));
  return { control: bounds(evidence.control), treatment: bounds(evidence.treatment) };
}

/** A client that moves between the arms makes them more alike, so taking them as independent errs on the wide side. */
export function quantileChange(evidence: QuantileEvidence, level: Level): Change {
  if (tailShortfall(evidence) > 1) {
    const thinner = evidence.control.inTail < evidence.treatment.inTail ? 'control' : 'treatment';
    return { kind: 'no_answer', reason: `too few clients in ${thinner} for ${evidence.name}` };
  }
  const { control, treatment } = quantileBounds(evidence, level);
  const ms = difference(treatment, control);
  const logRatio = difference(mapInterval(treatment, Math.log), mapInterval(control, Math.log));
  const finding =
    Math.max(ms.high, logRatio.high) < 0 ? 'faster' : Math.min(ms.low, logRatio.low) > 0 ? 'slower' : 'unclear';
  return {
    kind: 'measured',
    control_ms: control.estimate,
    treatment_ms: treatment.estimate,
    change_ms: ms,
    change_percent: mapInterval(logRatio, (log) => 100 * Math.expm1(log)),
    finding,
  };
}
