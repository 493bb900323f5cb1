import type { Part } from '../../infra/host/part.ts';
import { startJob } from '../../store/job.ts';
import { fillOlderSegments, refreshDashboard } from './dashboard.ts';
import { refreshOptions } from './options.ts';

/** Of each round, so that the newest hour does not wait for a year of old ones. */
const fillingMs = 10_000;

export const dashboardRollupsPart: Part = {
  name: 'dashboard-rollups',
  role: 'store',
  async start(context) {
    let isFilled = false;
    return startJob(context, 'dashboard-rollups', 5, async (store, stopping, isLast) => {
      await refreshDashboard(store, refreshOptions(store, context.config, !isLast, stopping));
      if (!isLast) isFilled ||= await fillOlderSegments(store, fillingMs, stopping);
    });
  },
};
