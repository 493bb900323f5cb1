import { refreshSpans } from '../../../queries/verdict/build.ts';
import { refreshOptions } from '../../verdict/rollups.ts';
import type { Job } from '../job.ts';

export default {
  // A verdict works off a small backlog itself, so this only has to keep a busy store close.
  everyBatches: 8,
  async run({ store, config, stopping }) {
    await refreshSpans(store, refreshOptions(store, config, true, stopping));
  },
} satisfies Job;
