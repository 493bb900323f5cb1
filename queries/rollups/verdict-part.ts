import type { Part } from '../../infra/host/part.ts';
import { startJob } from '../../store/job.ts';
import { joinPieces, refreshSpans } from './build.ts';
import { refreshOptions } from './options.ts';

export const verdictRollupsPart: Part = {
  name: 'verdict-rollups',
  role: 'store',
  // A verdict works off a small backlog itself, so this only has to keep a busy store close.
  start: async (context) =>
    startJob(context, 'verdict-rollups', 12, async (store, stopping) => {
      const options = refreshOptions(store, context.config, true, stopping);
      await refreshSpans(store, options);
      await joinPieces(store, options);
    }),
};
