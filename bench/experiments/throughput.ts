// Peak throughput by key, page size and session reuse, and where a fetch's CPU time goes.
import { loadGenerator } from '../../infra/tools/bench.ts';
import { type PrimitiveJob, recordBytes, timePrimitives } from '../load/runner.ts';
import { sum } from '../../queries/stats/clusters.ts';
import { derive, difference, estimateOf, type Figure, gain } from '../estimate.ts';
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

export interface CostRow {
  readonly subject: string;
  readonly page_bytes: number;
  readonly total_us: Figure;
  /** What a full handshake costs above a resumed one. */
  readonly public_key_us: Figure;
  readonly cipher_us: Figure;
  /** Null for an AEAD suite, whose authentication is part of the cipher. */
  readonly hash_us: Figure;
  readonly rest_us: Figure;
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
function endsOf(rows: readonly ThroughputRow[], { subject, page_bytes }: ThroughputRow) {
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

/** OpenSSL's names for what a suite does to each record. */
export function recordJobs(suite: string): PrimitiveJob[] {
  const [, bits, mode, digest = '1'] = /AES_(\d+)_(GCM|CBC)_SHA(\d+)?$/.exec(suite) ?? [];
  const cipher = {
    operation: 'cipher',
    name: bits ? `aes-${bits}-${mode!.toLowerCase()}` : 'chacha20-poly1305',
  } as const;
  return mode === 'CBC' ? [cipher, { operation: 'hash', name: `sha${digest}` }] : [cipher];
}

/**
 * Splits a fetch's CPU time into parts. As in Gupta et al., the cipher and the hash are timed alone and scaled to the
 * page.
 */
export async function splitCosts(
  lab: Lab,
  subjects: readonly Subject[],
  rows: readonly ThroughputRow[],
): Promise<CostRow[]> {
  const whole = rows.filter(
    (row) => row.reuse === 0 && row.page_bytes !== null && endsOf(rows, row).all?.server_cpu_us,
  );
  if (whole.length === 0) return [];
  const program = await lab.toolbox.ensure(loadGenerator);
  const suites = [...new Set(subjects.map(({ negotiated }) => negotiated.cipher))];
  const timings = await lab.interleave('Ciphers and hashes', suites, (suite) =>
    timePrimitives(program, recordJobs(suite), 20, { through: lab.onServerCore }),
  );
  return whole.map((row) => {
    const suite = subjects.find(({ label }) => label === row.subject)!.negotiated.cipher;
    const scaled = (job: number): Figure => {
      const perRecord = estimateOf(timings[suites.indexOf(suite)]!.map(({ us }) => us[job] ?? null));
      return derive([perRecord], ([us]) => (us * row.page_bytes!) / recordBytes);
    };
    const [cipher, hash, resumed] = [scaled(0), scaled(1), endsOf(rows, row).all!.server_cpu_us];
    return {
      subject: row.subject,
      page_bytes: row.page_bytes!,
      total_us: row.server_cpu_us,
      public_key_us: difference(row.server_cpu_us, resumed),
      cipher_us: cipher,
      hash_us: hash,
      rest_us: hash ? difference(difference(resumed, cipher), hash) : difference(resumed, cipher),
    };
  });
}
