import type { Guidance } from '../../experiment/rollout/policy.ts';

/** A scripted verdict at `percent`, on a plan of 1, 50 and 100% with no minimums. */
export function scripted(decision: Guidance['decision'], percent: number, more: object = {}): Guidance {
  const next_percent = [1, 50, 100].find((step) => step > percent) ?? null;
  const hasPassed = decision === 'advance' || (decision === 'wait' && percent === 0);
  const reasons = [`Because ${decision}.`];
  return {
    decision,
    reasons,
    holds: [],
    freshness: { fresh: true },
    rollout: {
      state: hasPassed && !next_percent ? 'complete' : 'waiting',
      summary: 'Summary.',
      percents: { control: 100 - percent, treatment: percent },
      next: { command: null, why: 'Why.' },
    },
    pace: { ready: hasPassed && next_percent !== null, next_percent, reasons: hasPassed ? [] : reasons } as any,
    ...more,
  };
}
