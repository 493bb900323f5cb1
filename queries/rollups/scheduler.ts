// The one writer of rollups. It builds one at a time, so that builds never compete for the store's memory.
import type { PartialConfig } from '../../model/config/index.ts';
import type { Job } from '../../store/job.ts';
import { refreshSpans } from './build.ts';
import { refreshDashboard } from './dashboard.ts';
import { refreshOptions } from './options.ts';
import { untilClosingMs } from './plan.ts';

/**
 * The pause between rounds, in batch intervals. It can be long, since a verdict summarises a small backlog for itself.
 */
const restBatches = 12;

/**
 * Each round builds the verdict's spans, and then the hours and days. A backlog of those can take long, so the spans
 * get their turn between two builds whenever it has come. A failure of either kind does not hold up the other.
 */
export function rollupsJob(config: PartialConfig): Job {
  // A round falls just after a minute can be closed, when the fewest rows are left over for the open span.
  const restMs = (): number => Math.min(restBatches * config.collector.batch_interval, untilClosingMs(Date.now()));
  return {
    name: 'rollups',
    restMs,
    async round(store, signal, isLast) {
      const options = refreshOptions(store, config, !isLast, signal);
      const mayLeaveEnd = config.verdict.stale_after >= 120_000;
      const failures: unknown[] = [];
      let spansDueAt = 0;
      async function spansIfDue(): Promise<void> {
        if (performance.now() < spansDueAt) return;
        await refreshSpans(store, { ...options, mayLeaveEnd }).catch((error) => failures.push(error));
        spansDueAt = performance.now() + restMs();
      }
      await spansIfDue();
      await refreshDashboard(store, { ...options, giveWay: spansIfDue }).catch((error) => failures.push(error));
      if (failures.length > 0) throw failures[0];
    },
  };
}
