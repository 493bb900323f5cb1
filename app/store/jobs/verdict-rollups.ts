import { refreshSpans } from '../../../queries/verdict/build.ts';
import { refreshOptions } from '../../verdict/rollups.ts';
import type { Job } from '../job.ts';

export default {
  everyMs: 2000,
  async run({ store, config, stopping }) {
    await refreshSpans(store, refreshOptions(store, config, true, stopping));
  },
} satisfies Job;
