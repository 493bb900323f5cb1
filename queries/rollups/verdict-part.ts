import type { Part } from '../../infra/host/part.ts';
import { startJob } from '../../store/job.ts';
import { refreshSpans } from './build.ts';
import { refreshOptions } from './options.ts';
import { untilClosingMs } from './plan.ts';

export const verdictRollupsPart: Part = {
  name: 'verdict-rollups',
  role: 'store',
  // A reader summarises a small backlog for itself, so this only has to keep a busy store close. A round
  // falls just after a minute can be closed, when the fewest rows are left over for the open span.
  start: async (context) =>
    startJob(
      context,
      'verdict-rollups',
      12,
      (store, stopping, isLast) =>
        refreshSpans(store, {
          ...refreshOptions(store, context.config, !isLast, stopping),
          mayLeaveEnd: context.config.verdict.stale_after >= 120_000,
        }),
      () => untilClosingMs(Date.now()),
    ),
};
