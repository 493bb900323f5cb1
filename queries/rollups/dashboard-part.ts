import { dashboardRollups } from './dashboard.ts';
import { refreshPeriods } from './periods.ts';
import { refreshOptions } from './options.ts';
import type { Job } from '../../store/job.ts';

export default {
  everyBatches: 5,
  async run({ store, config, stopping, isLastRound }) {
    await refreshPeriods(store, dashboardRollups, refreshOptions(store, config, !isLastRound, stopping));
  },
} satisfies Job;
