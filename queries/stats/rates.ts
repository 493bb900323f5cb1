// The change in a rate by client. Each client counts once, with the share of its own connections that went wrong, so
// a thousand retries weigh as much as one attempt.
import type { ByArm, Interval } from '../../model/verdict.ts';
import { difference, rateBounds } from './bounds.ts';
import { pool, stageWeights, sum, type Tally } from './clusters.ts';
import { boundary, type Level, pairedSize } from './sequence.ts';

export interface ArmRate {
  readonly share: number;
  /** Independent clients that the arm is worth. */
  readonly size: number;
  /** No more than the number of distinct clients affected. */
  readonly groupsHit: number;
}

/** `stages` holds those with clients in both arms, at least one. */
export function rateEvidence(stages: readonly ByArm<Tally>[]): ByArm<ArmRate> {
  const weights = stageWeights(
    stages.map(({ control, treatment }) => ({ control: sum(control.totals), treatment: sum(treatment.totals) })),
  );
  const armOf = (tallies: readonly Tally[]): ArmRate => {
    const { share, alike, measured, groupsHit } = pool(tallies, weights);
    // Shares vary less than all-or-nothing outcomes, but the harm being looked for is all or nothing.
    return { share, size: Math.min(alike, measured), groupsHit };
  };
  return { control: armOf(stages.map((s) => s.control)), treatment: armOf(stages.map((s) => s.treatment)) };
}

/** Treatment minus control, as a share; with `growth`, as it would be with that many times the clients. */
export function rateChange({ control, treatment }: ByArm<ArmRate>, level: Level, growth = 1): Interval {
  const z = boundary(growth * pairedSize(control.size, treatment.size), level);
  const bounds = ({ share, size }: ArmRate): Interval => rateBounds(share, growth * size, z);
  return difference(bounds(treatment), bounds(control));
}
