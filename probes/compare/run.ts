// Compares the arms in each browser, on each network and device.
import { setMaxListeners } from 'node:events';
import { busyShare } from '../../infra/process/busy.ts';
import type { Plan } from '../agent/plan.ts';
import { type ProbeContext, Prober, type VisitResult } from '../agent/prober.ts';
import type { DeviceProfile } from '../link/device.ts';
import type { NetworkProfile } from '../link/profiles.ts';
import { cellLabel, CellRun, type ComparedCell, type Goal, placeOf } from './cell.ts';
import { untilQuiet } from './quiet.ts';
import { runInTurns } from './schedule.ts';
import { precisionOf } from './tally.ts';
import { BrowserPace, Turns } from './turns.ts';

export interface ComparisonPlan extends Goal {
  /** Gives the site, the arms, the journeys and the browsers. Its own network and device are not used. */
  readonly plan: Plan;
  /** Undefined stands for the real one. */
  readonly networks: readonly (NetworkProfile | undefined)[];
  readonly devices: readonly (DeviceProfile | undefined)[];
  /** No two cells ever visit at the same time. */
  readonly serial?: boolean | undefined;
}

export interface ComparisonContext extends ProbeContext {
  onVisit(visit: VisitResult, plan: Plan): void;
}

export interface BrowserComparison {
  readonly cells: readonly ComparedCell[];
  /** All that were made, in every arm, and the pages that they loaded. */
  readonly visits: number;
  readonly failed_visits: number;
  readonly pages: number;
  readonly warnings: readonly string[];
}

const progressEveryMs = 10_000;
const bytesPerBrowser = 600e6;
const mostOpenCells = 12;
const mostBusy = 0.5;
/** From this round trip on, a network counts as slow: a page spends most of its time waiting. */
const slowRttMs = 150;

function plansOf({ plan, networks, devices }: ComparisonPlan): Plan[] {
  return [...new Set(plan.settings.browsers)].flatMap((browser) => {
    const settings = { ...plan.settings, browsers: [browser] };
    return devices.flatMap((device) =>
      networks.map((network) => ({ ...plan, settings, network, device, isComparison: true })),
    );
  });
}

/** How many cells have their browsers open at once. Further ones wait until all of those have stopped. */
function batchSize({ plan, networks }: ComparisonPlan): number {
  const browsersPerCell = networks.includes(undefined) ? plan.entrances.length : 1;
  const fitting = Math.floor(process.availableMemory() / (bytesPerBrowser * browsersPerCell));
  return Math.min(mostOpenCells, Math.max(1, fitting));
}

function progressOf(cell: CellRun): string {
  const results = cell.results();
  const precisionMs = Math.max(...results.map(({ tls }) => precisionOf(tls)));
  const pairs = Math.min(...results.map((result) => result.pairs));
  return `${cellLabel(cell.place)} ${pairs}${Number.isFinite(precisionMs) ? ` (±${precisionMs.toFixed(1)} ms)` : ''}`;
}

/** Runs the comparison. If the signal aborts, gives the table so far: its intervals are valid at any stopping time. */
export async function runComparison(
  comparison: ComparisonPlan,
  context: ComparisonContext,
): Promise<BrowserComparison> {
  const { signal } = context;
  const counts = { visits: 0, failed_visits: 0, pages: 0 };
  const onVisit = (visit: VisitResult, plan: Plan): void => {
    counts.visits++;
    counts.failed_visits += Number(visit.error !== undefined);
    counts.pages += visit.pages.length;
    context.onVisit(visit, plan);
  };
  setMaxListeners(0, signal);
  const warnings = new Set<string>();
  const warn = (message: string): void => {
    if (!warnings.has(message)) context.progress(message);
    warnings.add(message);
  };
  // The lowest of three samples, since an edge or a store that has just started is busy for a moment.
  const busy = Math.min(await busyShare(), await busyShare(), await busyShare());
  if (busy > mostBusy) {
    warn(
      `This machine was already ${Math.round(busy * 100)}% busy. That lengthens the times and widens the intervals.`,
    );
  }
  const turns = new Turns();
  const isSlow = ({ network }: Plan): boolean => !comparison.serial && (network?.rttMs ?? 0) >= slowRttMs;
  const cells = new Map<string, CellRun>();

  async function runBatch(own: readonly Plan[], hasRoom: boolean): Promise<void> {
    // Slow cells run side by side. If there is only one, it gets a second browser instead.
    const plans = hasRoom && own.filter(isSlow).length === 1 ? [...own, ...own.filter(isSlow)] : own;
    const starts = await Promise.allSettled(plans.map((plan) => Prober.start(plan, { ...context, progress: warn })));
    const probers = starts.flatMap((start) => (start.status === 'fulfilled' ? [start.value] : []));
    const fresh: CellRun[] = [];
    const startedMs = performance.now();
    const reporting = setInterval(() => {
      const seconds = Math.round((performance.now() - startedMs) / 1000);
      const running = fresh.filter((cell) => cell.isRunning);
      if (running.length > 0) context.progress(`Pairs after ${seconds} s: ${running.map(progressOf).join(', ')}`);
    }, progressEveryMs);
    try {
      if (signal.aborted) return;
      for (const start of starts) if (start.status === 'rejected') throw start.reason;
      const lanes = probers.map((prober, at) => ({
        plan: plans[at]!,
        prober,
        pace: new BrowserPace(turns, untilQuiet, comparison.plan.entrances.length),
      }));
      const [alone, together]: [CellRun[][], CellRun[]] = [[], []];
      // Where this machine can emulate nothing, several cells turn out to be the same.
      for (const [label, alike] of Map.groupBy(lanes, ({ plan, prober }) => cellLabel(placeOf(plan, prober)))) {
        if (cells.has(label)) continue;
        const { plan, prober } = alike[0]!;
        const waits = prober.isOnLink && isSlow(plan);
        const cell = new CellRun(plan, waits ? alike : alike.slice(0, 1), comparison);
        cells.set(label, cell);
        fresh.push(cell);
        if (waits) together.push(cell);
        else alone.push([cell]);
      }
      await runInTurns([...alone, together], { endMs: startedMs + comparison.maxTimeMs, signal, onVisit, warn });
    } finally {
      clearInterval(reporting);
      await Promise.all(probers.map((prober) => prober.stop()));
    }
  }

  const [waiting, size] = [plansOf(comparison), batchSize(comparison)];
  while (waiting.length > 0 && !signal.aborted) {
    const hasRoom = waiting.length < size;
    await runBatch(waiting.splice(0, size), hasRoom);
  }
  return { cells: [...cells.values()].flatMap((cell) => cell.results()), ...counts, warnings: [...warnings] };
}
