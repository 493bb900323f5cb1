// The guardrails. Each is one entry in the table at the end, from which the comparison of every segment, the shares of
// the error, the gate of a small stage and the forecasts all follow.
import type { VerdictSettings } from '../../model/config/verdict.ts';
import {
  type ByArm,
  type Guardrail,
  type GuardrailName,
  type Interval,
  type MeasuredGuardrail,
  quantiles,
} from '../../model/verdict.ts';
import { addition, difference, mapInterval } from '../stats/bounds.ts';
import { quantileMs } from '../stats/histogram.ts';
import {
  grownQuantile,
  quantileBounds,
  type QuantileEvidence,
  type Quantiles,
  quantileShift,
  thinTail,
} from '../stats/latency.ts';
import { type ArmRate, grownRate, rateChange } from '../stats/rates.ts';
import type { Level } from '../stats/sequence.ts';
import { type Symptom, unpaired } from './evidence.ts';
import { type Failures, fewestHurt } from './failures.ts';
import type { Times } from './times.ts';

/** One segment in an arm against control. A part is missing where no stage has it in both arms. */
export interface Readings {
  readonly failures: Failures | undefined;
  /** The times of full handshakes, or of all where those cannot be told. */
  readonly plain: Quantiles | undefined;
  /** The same handshakes, each less the time that its network accounts for. */
  readonly net: Quantiles | undefined;
  /** The times of the farthest clients alone. Left out in a segment, whose `within` decides nothing. */
  readonly farthest: Times | undefined;
}

export interface Question {
  readonly level: Level;
  readonly margins: VerdictSettings['margins'];
  /** By how many times a small stage widens the margins. */
  readonly tolerance?: number;
  /** Asks for a forecast: the answer with this many times the clients in each arm. */
  readonly growth?: ByArm<number>;
}

interface Declaration {
  readonly title: string;
  /** The number of separate tests by which it can find harm. Each takes a share of the error. */
  readonly harmTests: number;
  judge(readings: Readings, question: Question): Guardrail;
}

type Kind = MeasuredGuardrail['kind'];
const mildestFirst: readonly Kind[] = ['within', 'undecided', 'harm'];

type Viable = keyof Failures['viable'];

interface RateRule {
  /**
   * Rates that add up to the symptom. Bounding each by itself shows safety sooner, where one varies less than another.
   */
  readonly parts?: readonly Viable[];
  /** A wider rate that includes the symptom. If it has not risen, a rise in the symptom is no harm. */
  readonly excuse?: Viable;
}

/** A rate's change among the viable clients. */
function rate(symptom: Symptom, { parts, excuse }: RateRule) {
  return ({ failures }: Readings, { level, margins, tolerance = 1, growth }: Question): Guardrail => {
    if (!failures) return unpaired;
    const grown = (rates: ByArm<ArmRate>): ByArm<ArmRate> => (growth ? grownRate(rates, growth, level) : rates);
    const [plain, margin] = [grown(failures.plain[symptom]), tolerance * margins[symptom]];
    const changeIn = (name: Viable): Interval =>
      mapInterval(rateChange(grown(failures.viable[name]), level), (share) => 100 * failures.viableShare * share);
    const judged = (whole: Interval, { high } = whole): { kind: Kind; change: Interval } => {
      const isHarm = whole.low > margin && plain.treatment.groupsHit >= fewestHurt;
      return {
        kind: isHarm ? 'harm' : high < margin ? 'within' : 'undecided',
        change: { ...whole, high: Math.min(100, high) },
      };
    };
    // Lower ends stop at zero, so adding those of a few failures in each part would claim too much.
    const own = judged(changeIn(symptom), parts?.map(changeIn).reduce(addition));
    const excused = excuse && own.kind !== 'within' ? judged(changeIn(excuse)) : own;
    const { kind, change } = mildestFirst.indexOf(excused.kind) < mildestFirst.indexOf(own.kind) ? excused : own;
    return {
      kind,
      unit: 'percent',
      control: 100 * plain.control.share,
      treatment: 100 * plain.treatment.share,
      change,
      unadjusted_change: mapInterval(rateChange(plain, level), (share) => 100 * share),
      margin,
    };
  };
}

/**
 * The change in p95, against a margin that is a share of control's plain p95. Net times show it with far fewer clients,
 * but their tail is of other clients than the plain one, so they understate harm that grows with distance. Either kind
 * of time can thus show harm, and the net times show safety only if the farthest clients and the plain estimate agree.
 */
function tail({ plain, net, farthest }: Readings, { level, margins, tolerance = 1, growth }: Question): Guardrail {
  if (!plain) return unpaired;
  const grown = (evidence: QuantileEvidence): QuantileEvidence =>
    growth ? grownQuantile(evidence, growth, level) : evidence;
  // A p95 takes 200 clients, which a small stage need not wait for: harm that matters there moves the median.
  const name = tolerance > 1 ? 'p50' : 'p95';
  const thin = thinTail(grown(plain[name]));
  if (thin) return thin;

  const { control, treatment } = quantileBounds(grown(plain.p95), level);
  const marginAt = (ms: number): number =>
    tolerance * Math.max(margins.tail_latency_floor, (ms * margins.tail_latency) / 100);
  // A relative margin is as uncertain as control's p95. `excess` is the change less the margin, allowing for that.
  const [margin, uncertainMargin] = [marginAt(control.estimate), mapInterval(control, marginAt)];
  const judged = (change: Interval, excess = difference(change, uncertainMargin)): { kind: Kind; change: Interval } => {
    const isWithin = change.high < margin && excess.high < 0;
    return { kind: isWithin ? 'within' : change.low > margin && excess.low > 0 ? 'harm' : 'undecided', change };
  };
  const tolerated = mapInterval(control, (ms) => ms + marginAt(ms));
  const unadjusted =
    name === 'p95'
      ? judged(difference(treatment, control), difference(treatment, tolerated))
      : judged(quantileShift(grown(plain.p50), level));
  const shiftIn = (evidence: QuantileEvidence | undefined): Interval | undefined =>
    evidence && !thinTail(grown(evidence)) ? quantileShift(grown(evidence), level) : undefined;
  const farHigh = ({ full, net: farNet }: Times): number => {
    const far = shiftIn(farNet?.p50);
    if (!far || !full) return unadjusted.change.high;
    // Where those clients are typically quicker than the p95, their shift is scaled up as a proportional one would be.
    return far.high * Math.max(1, control.estimate / quantileMs(full.p50.control.shares, quantiles.p50));
  };
  const shift = shiftIn(net?.[name]);
  const leastHigh = farthest && name === 'p95' ? farHigh(farthest) : -Infinity;
  const adjusted = shift ? judged({ ...shift, high: Math.max(shift.high, leastHigh) }) : unadjusted;
  const isPlainDecisive = {
    harm: adjusted.kind !== 'harm',
    within: adjusted.kind === 'undecided',
    undecided: adjusted.kind === 'within' && unadjusted.change.estimate >= margin,
  };
  const { kind, change } = isPlainDecisive[unadjusted.kind] ? unadjusted : adjusted;
  return {
    kind,
    unit: 'ms',
    control: control.estimate,
    treatment: treatment.estimate,
    change,
    unadjusted_change: unadjusted.change,
    margin,
  };
}

export const guardrails: Readonly<Record<GuardrailName, Declaration>> = {
  failed_handshakes: {
    title: 'Failed handshakes',
    harmTests: 1,
    judge: rate('failed_handshakes', { parts: ['locked_out', 'retried'] }),
  },
  // A cipher scanner fails in control, and in treatment finishes and leaves. It is served no worse than it was.
  no_request: {
    title: 'Connections with no request',
    harmTests: 1,
    judge: rate('no_request', { excuse: 'unserved' }),
  },
  tail_latency: { title: 'Tail latency (p95)', harmTests: 2, judge: tail },
};
