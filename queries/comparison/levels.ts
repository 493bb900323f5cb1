// How the error that the user accepts is shared out (Bonferroni), so that it holds for the verdict as a whole.
import type { VerdictSettings } from '../../model/config/verdict.ts';
import type { Level } from '../stats/sequence.ts';

export interface Levels {
  readonly changes: Level;
  readonly rates: Level;
  readonly tail: Level;
}

/** Two kinds of handshake, three quantiles. */
const changesPerSegment = 6;
const guardrailsPerSegment = 3;
/** More segments turn up as a rollout goes on, so the first few must not spend all of the error. */
const fewestSegments = 10;

function levelsOf(alpha: number, ratesTunedFor: number): Levels {
  // Half goes to the overall figures and half to the segments. Guardrails need no halving, as harm has only one side.
  return {
    changes: { alpha: alpha / 2 / changesPerSegment, tunedFor: 1000 },
    rates: { alpha: alpha / guardrailsPerSegment, tunedFor: ratesTunedFor },
    tail: { alpha: alpha / guardrailsPerSegment, tunedFor: 1000 },
  };
}

const alphaOf = ({ confidence }: VerdictSettings): number => 1 - confidence / 100;

/** `arms` leaves out control. */
export function overallLevels(settings: VerdictSettings, arms: number): Levels {
  return levelsOf(alphaOf(settings) / arms, 500);
}

/** A segment's rates are tuned for a few clients, to stop a family that breaks outright while few are hurt. */
export function segmentLevels(settings: VerdictSettings, arms: number, segments: number): Levels {
  return levelsOf(alphaOf(settings) / arms / Math.max(fewestSegments, segments), 20);
}
