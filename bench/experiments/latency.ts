// First-response time against request rate, in an open loop, up to and past saturation.
import { quantileOf } from '../load/histogram.ts';
import { sum } from '../../queries/stats/clusters.ts';
import { estimateOf, type Figure } from '../estimate.ts';
import type { Effort, Lab } from '../lab.ts';
import { inMostRuns, measure, mostConnections, type SubjectRun, type Subject } from '../subject.ts';
import { findRow, measureThroughput, type ThroughputRow, type Workload } from './throughput.ts';

export interface LatencyRow {
  readonly subject: string;
  readonly page_bytes: number | null;
  readonly reuse: number;
  readonly rate: number;
  readonly fetches_per_s: Figure;
  readonly p50_us: Figure;
  readonly p95_us: Figure;
  readonly p99_us: Figure;
  /** The share of one core that the server used. */
  readonly server_busy: Figure;
  /** In most runs a queue was left at the end or the server never rested, so the times grow with the run's length. */
  readonly saturated: boolean;
  readonly client_limited: boolean;
  readonly errors: number;
  readonly unstarted: number;
}

export interface LatencyResult {
  readonly rows: readonly LatencyRow[];
  /** Each subject's peak in a closed loop. Empty if the user gave the rates. */
  readonly peaks: readonly ThroughputRow[];
}

export interface LatencyOptions extends Partial<Pick<Effort, 'rounds' | 'runMs'>> {
  /** Requests a second. Left out, they are `shares` of each subject's peak. */
  readonly rates?: readonly number[] | undefined;
  readonly shares?: readonly number[];
  readonly peaks?: readonly ThroughputRow[];
  readonly concurrency?: number | undefined;
}

const sharesOfPeak = { quick: [0.1, 0.5, 0.8, 1.2], full: [0.1, 0.3, 0.5, 0.7, 0.8, 0.9, 1, 1.2] };

/**
 * The options for a study's latency curves: fewer rounds, since no finding rests on them, and longer runs, since a
 * queue needs time to build up.
 */
export function asStudyCurves({ rounds, runMs, quick }: Effort): LatencyOptions {
  return quick ? {} : { rounds: Math.min(rounds, 3), runMs: 5 * runMs, shares: [0.1, 0.5, 0.8, 1, 1.2] };
}

function rowOf(subject: Subject, workload: Workload, rate: number, runs: readonly SubjectRun[]): LatencyRow {
  const quantile = (q: number): Figure => estimateOf(runs.map((run) => quantileOf(run.first_response_us, q)));
  return {
    subject: subject.label,
    page_bytes: workload.pageBytes,
    reuse: workload.reuse,
    rate,
    fetches_per_s: estimateOf(runs.map((run) => run.fetches_per_s)),
    p50_us: quantile(0.5),
    p95_us: quantile(0.95),
    // A high quantile of only a few connections would be their maximum under another name.
    p99_us: runs.every((run) => run.completed >= 100) ? quantile(0.99) : null,
    server_busy: estimateOf(runs.map((run) => run.server_cpu_us && run.server_cpu_us / run.elapsed_us)),
    saturated: inMostRuns(runs, (run) => run.unstarted > 0 || (run.server_cpu_us ?? 0) > 0.97 * run.elapsed_us),
    client_limited: inMostRuns(runs, (run) => run.client_limited),
    errors: sum(runs.map((run) => run.connections - run.completed)),
    unstarted: sum(runs.map((run) => run.unstarted)),
  };
}

export async function measureLatency(
  lab: Lab,
  subjects: readonly Subject[],
  workloads: readonly Workload[],
  options: LatencyOptions = {},
): Promise<LatencyResult> {
  const { rates, concurrency = 32, rounds = lab.effort.rounds, runMs = lab.effort.runMs } = options;
  const peaks = rates ? [] : (options.peaks ?? (await measureThroughput(lab, subjects, workloads)));
  const steps = rates ?? options.shares ?? sharesOfPeak[lab.effort.quick ? 'quick' : 'full'];
  const cases = workloads.flatMap((workload) =>
    steps.flatMap((step) =>
      subjects.map((subject) => {
        const peak = findRow(peaks, subject.label, workload.pageBytes, workload.reuse)?.fetches_per_s?.estimate;
        return { subject, workload, rate: rates ? step : Number((step * peak!).toPrecision(3)) };
      }),
    ),
  );
  const run = ({ subject, workload, rate }: (typeof cases)[number], round: number): Promise<SubjectRun> =>
    measure(lab, subject, {
      connections: mostConnections,
      // A median needs some connections, however low the rate.
      durationMs: Math.max(runMs, Math.min(10 * runMs, 20_000 / rate)),
      rate,
      arrivals: 'poisson',
      seed: round + 1,
      concurrency,
      threads: Math.min(lab.clientThreads, concurrency),
      reuse: workload.reuse,
      method: workload.method,
      path: subject.server.pathFor(workload.pageBytes ?? 0),
    });
  const runs = await lab.interleave('Latency', cases, run, rounds);
  const rows = cases.map(({ subject, workload, rate }, index) => rowOf(subject, workload, rate, runs[index]!));
  if (rows.some((row) => row.client_limited))
    lab.warn('Where the client was the limit, its own queue is in the times.');
  const order = (row: LatencyRow): number => subjects.findIndex(({ label }) => label === row.subject);
  const place = (row: LatencyRow): number =>
    workloads.findIndex((it) => it.pageBytes === row.page_bytes && it.reuse === row.reuse);
  return { rows: rows.sort((a, b) => place(a) - place(b) || order(a) - order(b)), peaks };
}
