import type { Part } from '../../infra/host/part.ts';
import { startJob } from '../../store/job.ts';
import { dashboardRollups } from './dashboard.ts';
import { refreshOptions } from './options.ts';
import { refreshPeriods } from './periods.ts';

export const dashboardRollupsPart: Part = {
  name: 'dashboard-rollups',
  role: 'store',
  start: async (context) =>
    startJob(context, 'dashboard-rollups', 5, (store, stopping, isLast) =>
      refreshPeriods(store, dashboardRollups, refreshOptions(store, context.config, !isLast, stopping)),
    ),
};
