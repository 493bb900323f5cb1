// When a rollup is rebuilt.
import type { Parameters, Store } from '../../model/store.ts';

export interface Delivered {
  readonly records: number;
  /** The newest delivery, by the store's clock like every time here. */
  readonly arrivedMs: number;
}

export interface Built {
  readonly records: number;
  /** When the build began, in milliseconds. The highest wins. */
  readonly build: number;
  readonly took_ms: number;
  /** The distinct rows that could be read, and when they were last counted. */
  readonly found: number;
  readonly checked: number;
}

export interface RefreshOptions {
  /** How long raw rows are kept. A rollup is not rebuilt once some of its rows may be gone. */
  readonly rawRetentionMs: number;
  /** Rest between builds of the same rows, so that a busy store has time for other work. */
  readonly paced: boolean;
  /** Runs once it is known what to build, and before that is built: whatever else those rows need. */
  readonly prepare: () => Promise<unknown>;
  /** Runs before each build of an hour or a day, for work that must not wait for a backlog of those. */
  readonly giveWay?: () => Promise<void>;
  readonly signal?: AbortSignal;
}

/**
 * How long rows take to settle. An insert can be counted a moment before its rows can be read, and its fingerprints
 * named 15 s later.
 */
export const settlingMs = 20_000;
/** How far ahead a row's time may be. A later one comes from a wrong clock, and counts only once that time has come. */
export const clockSkewMs = 300_000;
/** A build this quick needs no rest. */
const quickMs = 300;

/** Whether the new records are under 0.1% of those built. Connections without a request are recorded hours late. */
export function isTrickle(delivered: Delivered, built: Built): boolean {
  return delivered.records - built.records < built.records / 1000;
}

export function isDue(
  delivered: Delivered,
  built: Built | undefined,
  nowMs: number,
  paced: boolean,
  open: boolean,
): boolean {
  if (!built) return true;
  const settled = delivered.arrivedMs + settlingMs;
  if (delivered.records === built.records && (built.build >= settled || nowMs < settled)) return false;
  if (!paced || built.took_ms < quickMs) return true;
  const rest = !open && isTrickle(delivered, built) ? 1000 * built.took_ms : Math.min(3 * built.took_ms, 30_000);
  return nowMs >= built.build + built.took_ms + rest;
}

const firstRecountMs = 60_000;

/**
 * Whether to count a build's rows again. One whose count differs from the deliveries may have met duplicates, or a
 * replica that was behind. Only counting again tells which, so that is done at growing intervals: after 1, 4, 16
 * minutes and so on.
 */
export function isRecountDue({ records, found, build, checked }: Built, nowMs: number): boolean {
  return found !== records && nowMs - build >= Math.max(firstRecountMs, 4 * (checked - build));
}

/**
 * Settings for builds: a replica that is further behind than `settlingMs` fails the statement, and gives no partial
 * result.
 */
export const freshReplicas = {
  max_replica_delay_for_distributed_queries: settlingMs / 1000,
  fallback_to_stale_replicas_for_distributed_queries: 0,
};

export async function countRows(
  store: Store,
  where: string,
  parameters: Parameters,
  signal?: AbortSignal,
): Promise<number> {
  const [row] = await store.rows<{ found: number }>(
    `SELECT count() AS found FROM connections FINAL WHERE ${where}`,
    parameters,
    {
      signal,
      settings: { do_not_merge_across_partitions_select_final: 1 },
    },
  );
  return row!.found;
}

/** So few records cost less than the statement that reads them. */
const fewRecords = 20_000;
const growth = 2;
const longestRestMs = 600_000;

/**
 * Whether to put off rebuilding a dashboard rollup. It waits until its rows have doubled, so while rows keep coming
 * each is read about twice, whatever their rate.
 */
export function isWorthWaiting(delivered: Delivered, built: Built, nowMs: number): boolean {
  return (
    delivered.records > fewRecords &&
    delivered.records < growth * built.records &&
    nowMs < delivered.arrivedMs + settlingMs &&
    nowMs < built.build + longestRestMs
  );
}

export async function storeTimeMs(store: Store): Promise<number> {
  const [row] = await store.rows<{ now: number }>('SELECT toUnixTimestamp64Milli(now64(3)) AS now');
  return row!.now;
}
