// The change in a rate by client. Each client counts once, with the share of its own connections that went wrong, so
// a thousand retries weigh as much as one attempt.
import type { ByArm, Interval } from '../../model/verdict.ts';
import { difference, holdsZero, rateBounds } from './bounds.ts';
import { pool, stageWeights, sum, type Tally } from './clusters.ts';
import { type Level, reachOf } from './sequence.ts';

export interface ArmRate {
  readonly share: number;
  /** Independent clients that the arm is worth. */
  readonly size: number;
  /** A lower bound on the distinct clients affected. */
  readonly groupsHit: number;
}

/**
 * `stages` holds those with clients in both arms, at least one. `leastShare` is the least share of its connections that
 * an affected client is assumed to lose, however small those seen so far: the harm that is sought may be yet to come.
 */
export function rateEvidence(stages: readonly ByArm<Tally>[], leastShare = 1): ByArm<ArmRate> {
  const weights = stageWeights(
    stages.map(({ control, treatment }) => ({ control: sum(control.totals), treatment: sum(treatment.totals) })),
  );
  const armOf = (tallies: readonly Tally[]): ArmRate => {
    const { share, alike, measured, groupsHit } = pool(tallies, weights);
    return { share, size: Math.min(alike / leastShare, measured), groupsHit };
  };
  return { control: armOf(stages.map((s) => s.control)), treatment: armOf(stages.map((s) => s.treatment)) };
}

/** Treatment minus control, as a share. */
export function rateChange(rates: ByArm<ArmRate>, level: Level): Interval {
  const [{ control, treatment }, reach] = [rates, reachOf(rates, level)];
  return difference(
    rateBounds(treatment.share, treatment.size, reach.treatment),
    rateBounds(control.share, control.size, reach.control),
  );
}

/**
 * The evidence that `growth` times the clients would give. An early difference is mostly noise, and stays only if
 * shown.
 */
export function grownRate(rates: ByArm<ArmRate>, growth: ByArm<number>, level: Level): ByArm<ArmRate> {
  const { control, treatment } = rates;
  const common = holdsZero(rateChange(rates, level))
    ? (control.share * control.size + treatment.share * treatment.size) / (control.size + treatment.size)
    : undefined;
  const grown = ({ share, size, groupsHit }: ArmRate, times: number): ArmRate => ({
    share: common ?? share,
    size: times * size,
    groupsHit: times * groupsHit,
  });
  return { control: grown(control, growth.control), treatment: grown(treatment, growth.treatment) };
}
