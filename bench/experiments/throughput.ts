// Peak throughput by key, page size and session reuse.
import { sum } from '../../queries/stats/clusters.ts';
import { derive, estimateOf, type Figure, gain } from '../estimate.ts';
import type { Lab } from '../lab.ts';
import { type Limit, limitOf, measure, mostConnections, type SubjectRun, type Subject } from '../subject.ts';

export interface Workload {
  /** Null for someone else's server, which has one page of any size. */
  readonly pageBytes: number | null;
  readonly reuse: number;
  readonly method?: 'GET' | 'HEAD';
}

export interface ThroughputRow {
  readonly subject: string;
  readonly page_bytes: number | null;
  readonly reuse: number;
  readonly reuse_measured: number;
  /** The server's counters agreed in every round. Null if it has none. */
  readonly reuse_confirmed: boolean | null;
  readonly fetches: number;
  readonly errors: number;
  readonly fetches_per_s: Figure;
  /** Fetches for each second of the server's CPU time: what one whole core would do. */
  readonly fetches_per_cpu_s: Figure;
  readonly server_cpu_us: Figure;
  readonly client_cpu_us: Figure;
  readonly full_handshake_bytes: number | null;
  readonly limited_by: Limit;
  /** From the rows at 0 and 100% reuse; per CPU-second where that is known, else per second. */
  readonly predicted: Figure;
  readonly prediction_error: Figure;
}

/** Gupta et al.'s formula: times for a fetch add up, so rates combine as a harmonic mean. */
export function predictRate(reuse: number, noneReused: number, allReused: number): number {
  return 1 / ((1 - reuse) / noneReused + reuse / allReused);
}

/** The rate to compare: per CPU-second where known, which stays valid even when the client was the limit. */
export const rateOf = (row: ThroughputRow | undefined): Figure => row?.fetches_per_cpu_s ?? row?.fetches_per_s ?? null;

export function findRow<Row extends { subject: string; page_bytes: number | null; reuse: number }>(
  rows: readonly Row[],
  subject: string,
  pageBytes: number | null,
  reuse: number,
): Row | undefined {
  return rows.find((row) => row.subject === subject && row.page_bytes === pageBytes && row.reuse === reuse);
}

function rowOf(subject: Subject, { pageBytes, reuse }: Workload, runs: readonly SubjectRun[]): ThroughputRow {
  const total = (of: (run: SubjectRun) => number): number => sum(runs.map(of));
  const serverCpu = estimateOf(runs.map((run) => (run.server_cpu_us && run.server_cpu_us / run.completed) || null));
  const [full, resumed] = [total((run) => run.full_handshakes), total((run) => run.resumed_handshakes)];
  return {
    subject: subject.label,
    page_bytes: pageBytes,
    reuse,
    reuse_measured: resumed / (full + resumed),
    reuse_confirmed: runs[0]!.confirmed === null ? null : runs.every((run) => run.confirmed),
    fetches: total((run) => run.completed),
    errors: total((run) => run.connections - run.completed),
    fetches_per_s: estimateOf(runs.map((run) => run.fetches_per_s)),
    fetches_per_cpu_s: derive([serverCpu], ([us]) => 1e6 / us),
    server_cpu_us: serverCpu,
    client_cpu_us: estimateOf(runs.map((run) => run.client_cpu_us / run.connections)),
    full_handshake_bytes: full > 0 ? total((run) => run.full_handshake_bytes) / full : null,
    limited_by: limitOf(runs),
    predicted: null,
    prediction_error: null,
  };
}

/** The matching rows at 0 and at 100% reuse. The second is undefined if the server would not resume. */
export function endsOf(
  rows: readonly ThroughputRow[],
  { subject, page_bytes }: ThroughputRow,
): Record<'none' | 'all', ThroughputRow | undefined> {
  const all = findRow(rows, subject, page_bytes, 1);
  return { none: findRow(rows, subject, page_bytes, 0), all: all && all.reuse_measured > 0.99 ? all : undefined };
}

export async function measureThroughput(
  lab: Lab,
  subjects: readonly Subject[],
  workloads: readonly Workload[],
  concurrency = 16,
): Promise<ThroughputRow[]> {
  const cases = workloads.flatMap((workload) => subjects.map((subject) => ({ subject, workload })));
  const runs = await lab.interleave('Throughput', cases, ({ subject, workload: { pageBytes, reuse, method } }) => {
    const bounds = { connections: mostConnections, durationMs: lab.effort.runMs };
    const threads = Math.min(lab.clientThreads, concurrency);
    return measure(lab, subject, {
      ...bounds,
      concurrency,
      threads,
      reuse,
      method,
      path: subject.server.pathFor(pageBytes ?? 0),
    });
  });
  const rows = cases.map(({ subject, workload }, index) => rowOf(subject, workload, runs[index]!));
  if (rows.some((row) => row.limited_by === 'client')) {
    lab.warn('Where the client was the limit, fetches a second understate the server. Its CPU cost still holds.');
  }
  return rows.map((row) => {
    if (row.reuse === 0 || row.reuse === 1) return row;
    const { none, all } = endsOf(rows, row);
    const predicted = derive([rateOf(none), rateOf(all)], (ends) => predictRate(row.reuse_measured, ...ends));
    return { ...row, predicted, prediction_error: gain(predicted, rateOf(row)) };
  });
}
