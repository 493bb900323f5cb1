// The verdict for other controllers. Nothing here moves the split.
import type { Verdict } from '../../../model/verdict.ts';
import { isRetreat } from '../../../experiment/stages/stages.ts';
import { readDecidedStage } from '../../../experiment/stages/sync.ts';
import { computeVerdict } from '../../../experiment/verdict/compute.ts';
import { json, type WebRoute, type Web } from '../route.ts';

interface Answer extends Verdict {
  /** The current stage is an abort or a rollback. */
  readonly aborted: boolean;
}

const parked = 'The split is at 0%. Earlier stages say advance, but the next step is for rollout set to take.';

async function compute({ config, admin }: Web): Promise<Answer> {
  const signal = AbortSignal.timeout(120_000);
  const verdict = await computeVerdict(admin, config, { signal });
  const stage = await readDecidedStage(config, admin, signal);
  const aborted = isRetreat(stage);
  const isParked = !aborted && stage?.percents.control === 100 && verdict.decision === 'advance';
  return { ...verdict, ...(isParked && { decision: 'wait', reasons: [parked] }), aborted };
}

const inProgress = new WeakMap<Web, Promise<Answer>>();

/** Requests that overlap share one verdict. None is kept, since an old `advance` is worse than a slow one. */
function answer(web: Web): Promise<Answer> {
  const pending = inProgress.get(web) ?? compute(web).finally(() => inProgress.delete(web));
  inProgress.set(web, pending);
  return pending;
}

/** Argo Rollouts keeps each measurement in the cluster, and Flagger logs each refusal: neither wants the segments. */
function brief({ decision, aborted, reasons }: Answer): object {
  return { decision, aborted, reasons };
}

/** Flagger reads only the status: 2xx means yes to what the hook asks, be that "advance?" or "roll back?". */
function flaggerHook(name: string, isYes: (answer: Answer) => boolean): WebRoute {
  return {
    method: 'POST',
    path: `/api/flagger/${name}`,
    async handle(_, web) {
      const result = await answer(web);
      return json(brief(result), isYes(result) ? 200 : 409);
    },
  };
}

export const verdictRoutes: WebRoute[] = [
  { method: 'GET', path: '/api/verdict', handle: async (_, web) => json(await answer(web)) },
  { method: 'GET', path: '/api/decision', handle: async (_, web) => json(brief(await answer(web))) },
  flaggerHook('gate', ({ decision, aborted }) => decision === 'advance' && !aborted),
  flaggerHook('rollback', ({ decision, aborted }) => decision === 'rollback' || aborted),
];
