import { setTimeout as sleep } from 'node:timers/promises';
import type { Address } from '../../model/address.ts';
import { messageOf } from '../../model/errors.ts';
import { pauseMs } from './schedule.ts';
import { startMonitor } from './metrics.ts';
import { repeat } from '../../infra/host/repeat.ts';
import { monitoredVisit, monitorTargets } from './monitoring.ts';
import { Outbox } from './outbox.ts';
import { visitsPerRound } from './plan.ts';
import { type ProbeContext, Prober, type VisitResult } from './prober.ts';
import type { Run } from './run.ts';

export interface AgentOptions {
  readonly metricsListen: Address | undefined;
  onVisit(visit: VisitResult, screenshot: string | undefined): void;
}

const deliveryPauseMs = 2000;

/** Probes on a schedule until the context's signal aborts. Once it has started, no failure ends it. */
export async function runAgent(
  run: Run,
  context: ProbeContext,
  { metricsListen, onVisit }: AgentOptions,
): Promise<void> {
  const { config, plan, collector } = run;
  const { region, visits, interval } = plan.settings;
  const { signal, progress } = context;
  const outbox = new Outbox(config, collector, progress, { isAgent: true });
  const targets = run.checksCertificates ? monitorTargets(plan, config) : [];
  const monitor = await startMonitor(config.monitor, {
    region,
    targets,
    progress,
    listen: metricsListen,
    onChecks: (checks, periodMs) => outbox.keepChecks(checks, periodMs),
  });
  const delivery = repeat(deliveryPauseMs, async () => {
    await outbox.deliver();
    monitor.setSpool(outbox.waiting());
  });
  // A browser that will not start counts as a failed visit in the metrics, which would otherwise keep showing its last
  // success. It is not stored as a page load, since it says nothing about the site.
  const onBrokenBrowser = (visit: VisitResult): void => {
    monitor.recordVisit(monitoredVisit(visit, plan));
    progress(`Cannot walk ${visit.journey}: ${visit.error}`);
  };
  let prober: Prober | undefined;
  try {
    prober = await Prober.start(plan, context);
    progress(`Probing ${new URL(plan.target).origin} from ${region} about every ${interval / 1000} s. Ctrl-C stops.`);
    if (!collector) progress('Without --collector, results are printed and not stored.');
    const planned = visitsPerRound(plan);
    let lastRoundMs = 0;
    while (!signal.aborted) {
      const started = performance.now();
      let made = 0;
      try {
        for await (const visit of prober.run(visits, undefined, { onBrokenBrowser })) {
          // The metrics come first, so that alerts go on when the disk is full.
          monitor.recordVisit(monitoredVisit(visit, plan));
          // The period tells the dashboard when this agent is overdue. It is longer than the interval if rounds are.
          const thisRoundMs = (performance.now() - started) * Math.max(1, planned / ++made);
          onVisit(visit, outbox.keep(visit, plan, Math.max(interval, lastRoundMs, thisRoundMs)));
        }
      } catch (error) {
        progress(`This round of visits broke off: ${messageOf(error)}`);
      }
      lastRoundMs = performance.now() - started;
      await sleep(pauseMs(interval, lastRoundMs), undefined, { signal }).catch(() => {});
    }
  } catch (error) {
    if (!signal.aborted) throw error;
  } finally {
    await Promise.all([prober?.stop(), delivery.stop(), monitor.stop()]);
    await outbox.deliver();
  }
}
