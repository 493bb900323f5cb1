// The change in a quantile of handshake time. An interval for the share of handshakes below the quantile, clustered by
// client, is read back through the histogram (Woodruff's method, as in Deng et al. 2018).
import {
  type ByArm,
  type Change,
  type Interval,
  type NoAnswer,
  type QuantileName,
  quantiles,
} from '../../model/verdict.ts';
import { difference, holdsZero, mapInterval, rankBounds } from './bounds.ts';
import { type Numbers, pool, stageWeights, sum } from './clusters.ts';
import { cumulative, type Cumulative, type Histogram, quantileMs, type Scale, timeScale } from './histogram.ts';
import { type Level, type Reach, reachOf } from './sequence.ts';

/** A client with more handshakes than this is represented by a random sample of them. */
export const handshakesPerClient = 20;
/**
 * The effective clients that must lie beyond a quantile: 200 in all for p95, 1,000 for p99, and more if some are busy.
 */
const clientsInTail = 10;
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
  readonly shares: Cumulative;
  /** Independent observations that the arm is worth at this quantile. */
  readonly size: number;
  readonly inTail: number;
}

/** Both arms at one quantile, ready for an interval at any level. */
export interface QuantileEvidence extends ByArm<ArmQuantile> {
  readonly name: QuantileName;
  readonly scale: Scale;
}

export type Quantiles = Readonly<Record<QuantileName, QuantileEvidence>>;

/** Both arms at each quantile. `stages` holds those with handshakes in both arms, at least one. */
export function quantileEvidence(stages: readonly ByArm<Timings>[], scale = timeScale): Quantiles {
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
  const at = (name: QuantileName): QuantileEvidence => ({
    name,
    scale,
    control: control(name),
    treatment: treatment(name),
  });
  return { p50: at('p50'), p95: at('p95'), p99: at('p99') };
}

/** Why the quantile has no answer yet, if it has none. */
export function thinTail({ control, treatment, name }: QuantileEvidence): NoAnswer | undefined {
  if (Math.min(control.inTail, treatment.inTail) >= clientsInTail) return undefined;
  const thinner = control.inTail < treatment.inTail ? 'control' : 'the arm';
  return { kind: 'no_answer', reason: `too few clients in ${thinner} for ${name}` };
}

/** Each arm's quantile, in ms. */
export function quantileBounds(evidence: QuantileEvidence, level: Level): ByArm<Interval> {
  const reach = reachOf(evidence, level);
  const bounds = ({ shares, size }: ArmQuantile, own: Reach): Interval =>
    mapInterval(rankBounds(quantiles[evidence.name], size, own), (rank) => quantileMs(shares, rank, evidence.scale));
  return { control: bounds(evidence.control, reach.control), treatment: bounds(evidence.treatment, reach.treatment) };
}

/** Treatment minus control, in ms. */
export function quantileShift(evidence: QuantileEvidence, level: Level): Interval {
  const { control, treatment } = quantileBounds(evidence, level);
  return difference(treatment, control);
}

/**
 * The evidence that `growth` times the clients would give. An early difference is mostly noise, and stays only if
 * shown.
 */
export function grownQuantile(evidence: QuantileEvidence, growth: ByArm<number>, level: Level): QuantileEvidence {
  const { control, treatment } = evidence;
  const isShown = !thinTail(evidence) && !holdsZero(quantileShift(evidence, level));
  const larger = control.size > treatment.size ? control : treatment;
  const grown = (own: ArmQuantile, times: number): ArmQuantile => ({
    shares: (isShown ? own : larger).shares,
    size: times * own.size,
    inTail: times * own.inTail,
  });
  return { ...evidence, control: grown(control, growth.control), treatment: grown(treatment, growth.treatment) };
}

/**
 * The change in a quantile. The arms are taken as independent, which errs on the wide side if clients move between
 * them.
 */
export function quantileChange(evidence: QuantileEvidence, level: Level): Change {
  const thin = thinTail(evidence);
  if (thin) return thin;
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

/**
 * The change in the median of the net times, set against control's plain median. The relative interval allows for the
 * uncertainty of that median too.
 */
export function adjustedChange(plain: QuantileEvidence, net: QuantileEvidence, level: Level): Change {
  const thin = thinTail(net) ?? thinTail(plain);
  if (thin) return thin;
  const [ms, { control }] = [quantileShift(net, level), quantileBounds(plain, level)];
  return {
    kind: 'measured',
    control_ms: control.estimate,
    treatment_ms: control.estimate + ms.estimate,
    change_ms: ms,
    change_percent: {
      estimate: (100 * ms.estimate) / control.estimate,
      low: Math.max(-100, 100 * Math.min(ms.low / control.low, ms.low / control.high)),
      high: 100 * Math.max(ms.high / control.low, ms.high / control.high),
    },
    finding: ms.high < 0 ? 'faster' : ms.low > 0 ? 'slower' : 'unclear',
  };
}
