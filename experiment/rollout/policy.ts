// What the controller does about a verdict, as a pure function. Whether a stage has passed is the verdict's to say.
import type { Pace } from '../../model/pace.ts';
import type { Verdict } from '../../model/verdict.ts';

/** The part of a verdict that the controller acts on. */
export interface Guidance extends Pick<Verdict, 'decision' | 'reasons' | 'holds'> {
  readonly rollout: Pick<Verdict['rollout'], 'state' | 'summary' | 'next' | 'percents'>;
  readonly freshness: Pick<Verdict['freshness'], 'fresh'>;
  readonly pace?: Pace | undefined;
}

export type Move =
  | { readonly kind: 'advance'; readonly percent: number }
  /** `wait` is the normal course of things; `hold` needs a person. `withdrawn`: the split was taken back to 0. */
  | { readonly kind: 'rollback' | 'withdrawn' | 'complete' | 'wait' | 'hold'; readonly reasons: readonly string[] };

/** A hold may pass by itself, as when edges renew some seconds apart. One that lasts this long needs a person. */
const passingHoldMs = 120_000;

/** `heldMs` is for how long every verdict has had holds. */
export function nextMove({ decision, reasons, holds, rollout, freshness, pace }: Guidance, heldMs = 0): Move {
  const { state, summary, next } = rollout;
  if (state === 'aborted' || state === 'rolled_back') return { kind: 'withdrawn', reasons: [summary] };
  if (decision === 'rollback') return { kind: 'rollback', reasons };
  if (decision === 'invalid' || !freshness.fresh) return { kind: 'hold', reasons };
  if (holds.length > 0) return { kind: heldMs < passingHoldMs ? 'wait' : 'hold', reasons: holds };
  if (state === 'complete') return { kind: 'complete', reasons: [] };
  if (state === 'unguarded') return { kind: 'complete', reasons: [summary, 'Set rollout.guard: true in the config.'] };
  if (pace?.ready) return { kind: 'advance', percent: pace.next_percent! };
  return { kind: 'wait', reasons: pace?.reasons.length ? pace.reasons : [next.why] };
}
