// The verdict for other controllers. Nothing here moves the split.
import type { Verdict } from '../../../model/verdict.ts';
import { computeVerdict } from '../../../experiment/verdict/compute.ts';
import { whileStoreAnswers } from '../../../store/watchdog.ts';
import { json, type Route, type Web } from '../route.ts';

const inProgress = new WeakMap<Web, Promise<Verdict>>();

/**
 * Computes the verdict, once for requests that overlap. It is not cached, since an old `advance` is worse than a slow
 * one.
 */
function answer(web: Web): Promise<Verdict> {
  const pending =
    inProgress.get(web) ??
    whileStoreAnswers(
      web.admin,
      (signal) => computeVerdict(web.admin, web.config, { signal }),
      AbortSignal.timeout(120_000),
    ).finally(() => inProgress.delete(web));
  inProgress.set(web, pending);
  return pending;
}

/**
 * The verdict without its segments. Argo Rollouts stores each measurement in the cluster, and Flagger logs each
 * refusal.
 */
function brief({ decision, aborted, reasons }: Verdict): object {
  return { decision, aborted, reasons };
}

/** Flagger reads only the status: 2xx means yes to what the hook asks, be that "advance?" or "roll back?". */
function flaggerHook(name: string, isYes: (answer: Verdict) => boolean): Route {
  return {
    method: 'POST',
    path: `/api/flagger/${name}`,
    async handle(_, web) {
      const result = await answer(web);
      return json(brief(result), isYes(result) ? 200 : 409);
    },
  };
}

export const verdictRoutes: Route[] = [
  { method: 'GET', path: '/api/verdict', handle: async (_, web) => json(await answer(web)) },
  { method: 'GET', path: '/api/decision', handle: async (_, web) => json(brief(await answer(web))) },
  flaggerHook('gate', ({ decision }) => decision === 'advance'),
  flaggerHook('rollback', ({ decision, aborted }) => decision === 'rollback' || aborted),
];
