import { joinPieces, refreshSpans } from './build.ts';
import { refreshOptions } from './options.ts';
import type { Job } from '../../store/job.ts';

export default {
  // A verdict works off a small backlog itself, so this only has to keep a busy store close.
  everyBatches: 12,
  async run({ store, config, stopping }) {
    const options = refreshOptions(store, config, true, stopping);
    await refreshSpans(store, options);
    await joinPieces(store, options);
  },
} satisfies Job;
