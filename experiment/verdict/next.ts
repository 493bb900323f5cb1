// From findings and the plan to one move. The controller and the guard carry it out, and the pages advise it.
import type { RolloutSettings } from '../../model/config/rollout.ts';
import { percentIn } from '../../model/split.ts';
import type { GuardrailName } from '../../model/verdict.ts';
import type { Findings } from './assess.ts';
import { hasMetNearlyAll } from './population.ts';

/** What a stage's minimums still ask for. */
export interface Minimums {
  readonly percent: number;
  readonly ms: number;
  /** In all arms together. */
  readonly clients: number;
}

export type Move =
  | { readonly kind: 'rollback' }
  /** The split has been taken back to 0, and only a new attempt raises it. */
  | { readonly kind: 'withdrawn' }
  /** An urgent hold needs a person. Another may pass by itself, as when edges renew some seconds apart. */
  | { readonly kind: 'hold'; readonly isUrgent: boolean }
  /** No edge has reported from the stage in force. */
  | { readonly kind: 'wait'; readonly isReported: false }
  /** It waits for the `open` guardrails, which should take `clients()` more, and for the stage's minimums. */
  | {
      readonly kind: 'wait';
      readonly isReported: true;
      readonly open: readonly GuardrailName[];
      clients(): number | null;
      readonly least: Minimums;
    }
  | { readonly kind: 'advance'; readonly percent: number }
  | { readonly kind: 'complete' };

/** The larger, or null if either is unknown. */
export const larger = (a: number | null, b: number | null): number | null =>
  a === null || b === null ? null : Math.max(a, b);

/** What is left of a stage's minimums. A percent that was set by hand has those of the planned stage below it. */
export function minimumsAt(plan: RolloutSettings, percent: number, had = { ms: 0, clients: 0 }): Minimums {
  const step = plan.stages.findLast((candidate) => candidate.percent <= percent);
  const ms = Math.max(0, (step?.min_time ?? plan.min_time) - had.ms);
  // At 100% nothing is being compared, so there are no clients to wait for.
  const inArm = percent < 100 ? Math.max(0, (step?.min_clients ?? plan.min_clients) - had.clients) : 0;
  return { percent, ms, clients: Math.ceil((inArm * 100) / percent) };
}

/** The moving arm's percent, and that of the plan's next stage. */
export function stepOf(
  { percents = {}, status }: Findings,
  plan: RolloutSettings,
): { percent: number; nextPercent: number | undefined } {
  const percent = percentIn(percents, status.arm);
  return { percent, nextPercent: plan.stages.find((stage) => stage.percent > percent)?.percent };
}

export function next(findings: Findings, plan: RolloutSettings): Move {
  const { decision, arms, percents = {}, progress, status } = findings;
  if (findings.withdrawal) return { kind: 'withdrawn' };
  if (decision === 'rollback') return { kind: 'rollback' };
  if (decision === 'invalid' || findings.holds.length > 0)
    return { kind: 'hold', isUrgent: decision === 'invalid' || !findings.freshness.fresh };

  const { percent, nextPercent } = stepOf(findings, plan);
  // There is no evidence at 0%. The first stage is how it is gathered.
  if (percent === 0) return { kind: 'advance', percent: nextPercent! };
  const active = arms.filter(({ comparison }) => comparison.active);
  if (progress.clients === undefined || !active.some(({ comparison }) => comparison.arm === status.arm))
    return { kind: 'wait', isReported: false };

  const lacks = (percent < 100 ? active : []).flatMap((own) => {
    if (nextPercent === undefined) return [...own.lacks];
    const { arm } = own.comparison;
    const goal = arm === status.arm ? nextPercent : percentIn(percents, arm);
    return [...own.lacksBefore(plan.pace === 'risk' ? goal : undefined)];
  });
  const clients = hasMetNearlyAll(findings.population) ? Infinity : progress.clients;
  const least = minimumsAt(plan, percent, { ms: progress.ms, clients });
  if (lacks.length > 0 || least.ms > 0 || least.clients > 0) {
    const open = [...new Set(lacks.map(([name]) => name))];
    return {
      kind: 'wait',
      isReported: true,
      open,
      clients: () => lacks.map(([, forecast]) => forecast()).reduce(larger, 0),
      least,
    };
  }
  return nextPercent === undefined ? { kind: 'complete' } : { kind: 'advance', percent: nextPercent };
}
