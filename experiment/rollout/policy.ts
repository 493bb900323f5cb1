// What the controller does next, as a pure function.
import type { RolloutSettings } from '../../model/config/rollout.ts';

/** The part of a verdict that the controller acts on. */
export interface Standing {
  readonly decision: 'advance' | 'wait' | 'rollback' | 'invalid';
  readonly reasons: readonly string[];
  /** Every edge has been heard from lately. */
  readonly isFresh: boolean;
  /** Distinct clients of the moving arm, in the current stage. */
  readonly clients: number;
}

export interface Position {
  readonly percent: number;
  readonly elapsedMs: number;
}

export type Move =
  | { readonly kind: 'advance'; readonly percent: number }
  | { readonly kind: 'rollback' | 'complete' }
  /** `wait` is the normal course of things; `hold` needs a person. */
  | { readonly kind: 'wait' | 'hold'; readonly reasons: readonly string[] };

export function formatSpan(ms: number): string {
  const seconds = Math.ceil(ms / 1000);
  if (seconds < 120) return `${seconds} s`;
  return seconds < 7200 ? `${Math.ceil(seconds / 60)} min` : `${Math.round(seconds / 360) / 10} h`;
}

export function nextMove(plan: RolloutSettings, { percent, elapsedMs }: Position, evidence: Standing): Move {
  const { decision, reasons, isFresh, clients } = evidence;
  if (decision === 'rollback') return { kind: 'rollback' };
  // With no control left there is nothing to compare, and no verdict to wait for.
  if (percent === 100) return { kind: 'complete' };
  if (decision === 'invalid' || !isFresh) return { kind: 'hold', reasons };
  const next = plan.stages.find((step) => step.percent > percent);
  // Nor is there evidence at 0%. The first stage is how it is gathered.
  if (percent === 0 && next) return { kind: 'advance', percent: next.percent };

  const step = plan.stages.findLast((candidate) => candidate.percent <= percent);
  const timeLeftMs = (step?.min_time ?? plan.min_time) - elapsedMs;
  const minClients = step?.min_clients ?? plan.min_clients;
  const lacking = [
    ...(timeLeftMs > 0 ? [`This stage has ${formatSpan(timeLeftMs)} left of its minimum time.`] : []),
    ...(clients < minClients ? [`This stage has had ${clients} of its minimum of ${minClients} clients.`] : []),
    ...(decision === 'wait' ? reasons : []),
  ];
  if (lacking.length > 0 || decision !== 'advance') return { kind: 'wait', reasons: lacking };
  return next ? { kind: 'advance', percent: next.percent } : { kind: 'complete' };
}
