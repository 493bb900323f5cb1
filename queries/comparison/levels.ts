// How the error that the user accepts is shared out (Bonferroni), so that it holds for the verdict as a whole. Findings
// about handshake time share one such error, and findings of harm share another.
import type { VerdictSettings } from '../../model/config/verdict.ts';
import { quantiles } from '../../model/verdict.ts';
import type { Level } from '../stats/sequence.ts';
import { guardrails } from './guardrails.ts';

export interface Levels {
  readonly speed: Level;
  readonly changes: Level;
  readonly guardrails: Level;
}

/** Each quantile of full handshakes, and of all. */
const changesPerSegment = 2 * Object.keys(quantiles).length;
const harmTestsPerSegment = Object.values(guardrails).reduce((sum, { harmTests }) => sum + harmTests, 0);
/** The share of the error about harm that is kept for watching the recent past. */
const recentShare = 1 / 5;
/**
 * The error is shared among at least this many segments. More turn up as a rollout goes on, so the first few must not
 * spend it all.
 */
const fewestSegments = 10;

function levelsOf(alpha: number, guardrailsTunedFor: number): Levels {
  // Half goes to the overall figures and half to the segments. Guardrails need no halving, as harm has only one side.
  return {
    speed: { alpha: alpha / 4, tunedFor: 2000 },
    changes: { alpha: alpha / 4 / changesPerSegment, tunedFor: 1000 },
    guardrails: { alpha: (alpha * (1 - recentShare)) / harmTestsPerSegment, tunedFor: guardrailsTunedFor },
  };
}

const alphaOf = ({ confidence }: VerdictSettings): number => 1 - confidence / 100;

/** The chance of a false alarm that all tests of the recent past may have together. */
export const recentAlpha = (settings: VerdictSettings): number => alphaOf(settings) * recentShare;

/**
 * The error levels of the overall figures. `arms` leaves out control. `tolerance` widens the margins, which fewer
 * clients can then be shown to meet. The guardrails' upper bounds each get the whole error: all must be within their
 * margins, so harm passes only if the one guardrail that it falls under errs.
 */
export function overallLevels(settings: VerdictSettings, arms: number, tolerance = 1): Levels {
  const levels = levelsOf(alphaOf(settings) / arms, 500);
  const tunedFor = Math.min(2000, Math.max(20, 1000 / (tolerance * settings.margins.failed_handshakes)));
  return { ...levels, guardrails: { ...levels.guardrails, upper: { alpha: alphaOf(settings), tunedFor } } };
}

/**
 * The error levels of one segment. Its guardrails are tuned for a few clients, to stop a family that breaks outright
 * while few are hurt.
 */
export function segmentLevels(settings: VerdictSettings, arms: number, segments: number): Levels {
  return levelsOf(alphaOf(settings) / arms / Math.max(fewestSegments, segments), 20);
}
