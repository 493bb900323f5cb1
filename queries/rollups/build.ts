// Builds the verdict's rollups.
import type { Store } from '../../model/store.ts';
import { timeWithin } from '../../model/time.ts';
import { isDue, type RefreshOptions, storeTimeMs } from './pacing.ts';
import {
  forever,
  type Limits,
  planJoin,
  type PlannedSpan,
  planSpans,
  readSpans,
  recordsPerSpan,
  stageKey,
} from './spans.ts';
import { clientsSql, outcomesFields, outcomesSql, timingDimensions, timingsFields, timingsSql } from './summaries.ts';

export interface SpanOptions extends RefreshOptions {
  /** Left out, all. */
  readonly experiment?: string;
  /** Leaves the rest of a larger backlog for later. */
  readonly mostRecords?: number;
  readonly recordsPerSpan?: number;
  readonly onBacklog?: (records: number) => void;
}

const inSpan = `experiment = {experiment:String} AND stage = {stage:UInt64} AND source = 'visitor'
  AND ${timeWithin('{first_minute:UInt32}', '{last_minute:UInt32} + 60')}`;

const intoCells = (table: string, fields: string, cells: string): string => `
  INSERT INTO ${table} (experiment, dimension, stage, starts, last_minute, build, cells)
  SELECT {experiment:String}, dimension, {stage:UInt64}, {starts:UInt32}, {last_minute:UInt32}, {build:UInt64},
    groupArray((${fields}))
  FROM (${cells}) GROUP BY dimension`;

const statements = [
  `INSERT INTO verdict_clients (experiment, stage, last_minute, dimension, arm, value, clients, failed_handshakes, no_request)
   SELECT {experiment:String}, {stage:UInt64}, {last_minute:UInt32}, * FROM (${clientsSql(inSpan)})`,
  intoCells('verdict_outcomes', outcomesFields, outcomesSql(inSpan, '{mostEach:UInt64}')),
  intoCells('verdict_timings', timingsFields, timingsSql(timingDimensions, inSpan, '{mostEach:UInt64}')),
];

export const summarySettings = {
  // A tuple of named columns would be matched to the table's by name in some versions, and by position in others.
  enable_named_columns_in_function_tuple: 0,
  // Each thread gathers arrays of its own, and joining those up costs more than a third thread gains.
  max_threads: 2,
};

/**
 * A client counts once in each span. One that is busy enough to fill spans itself would so keep its weight however
 * many others came, and therefore counts only in its stage's first.
 */
function mostEach({ span, delivered }: PlannedSpan): number {
  return span.starts <= 1 ? Number.MAX_SAFE_INTEGER : Math.max(10_000, Math.ceil(delivered.records / 10));
}

async function buildSpan(store: Store, planned: PlannedSpan, signal?: AbortSignal): Promise<void> {
  const { span, delivered, built, frozen } = planned;
  const [build, began] = [Math.max(await storeTimeMs(store), (built?.build ?? 0) + 1), performance.now()];
  for (const sql of frozen ? [] : statements) {
    await store.run(sql, { ...span, build, mostEach: mostEach(planned) }, { signal, settings: summarySettings });
  }
  // Written last: a build that is cut short leaves the span out of date, and is done again.
  const took = Math.round(performance.now() - began);
  await store.insert('verdict_spans', [{ ...span, records: delivered.records, build, took_ms: took }]);
}

async function limitsOf(store: Store, options: SpanOptions): Promise<Limits> {
  const { rawRetentionMs } = options;
  return { nowMs: await storeTimeMs(store), rawRetentionMs, recordsPerSpan: options.recordsPerSpan ?? recordsPerSpan };
}

/** Empties the cells that no span has any more. Those of the latest join stay, since a verdict may be reading them. */
const emptying = (table: string): string => `
  INSERT INTO ${table} (experiment, dimension, stage, starts, last_minute, build)
  SELECT experiment, dimension, stage, starts, last_minute, build + 1 FROM ${table} FINAL
  WHERE experiment = {experiment:String} AND stage = {stage:UInt64} AND starts < {starts:UInt32}
    AND starts NOT IN {kept:Array(UInt32)} AND notEmpty(cells)`;

/** Builds pieces again as whole spans, which keeps a long stage quick to read. */
export async function joinPieces(store: Store, options: SpanOptions): Promise<void> {
  const { signal } = options;
  const limits = await limitsOf(store, options);
  for (const chain of Map.groupBy(await readSpans(store, options.experiment), stageKey).values()) {
    const joined = planJoin(chain, limits);
    if (!joined) continue;
    await buildSpan(store, joined, signal);
    const parameters = { ...joined.span, kept: chain.map(({ starts }) => starts) };
    for (const table of ['verdict_outcomes', 'verdict_timings'])
      await store.run(emptying(table), parameters, { signal });
  }
}

/** Rebuilds the spans that have received rows. Gives how long the rows still left out have been waiting, in ms. */
export async function refreshSpans(store: Store, options: SpanOptions): Promise<number> {
  const { paced, signal, mostRecords = Infinity } = options;
  const limits = await limitsOf(store, options);
  const { nowMs } = limits;
  const plan = await planSpans(store, limits, options.experiment);
  const due = plan.filter(
    ({ span, delivered, built }) =>
      span.ends !== built?.ends || isDue(delivered, built, nowMs, paced, span.ends === forever),
  );
  const building: PlannedSpan[] = [];
  let backlog = 0;
  // A stage is taken whole or not at all: closing a span without building the next would leave a gap.
  for (const own of Map.groupBy(due, ({ span }) => stageKey(span)).values()) {
    const records = own.reduce((sum, { delivered, frozen }) => sum + (frozen ? 0 : delivered.records), 0);
    if (mostRecords === 0 || backlog + records > mostRecords) continue;
    building.push(...own);
    backlog += records;
  }
  if (building.length > 0) {
    options.onBacklog?.(backlog);
    await options.prepare();
  }
  for (const span of building) await buildSpan(store, span, signal);
  const left = plan.filter((span) => !building.includes(span));
  return Math.max(0, ...left.map(({ waitingSinceMs = nowMs }) => nowMs - waitingSinceMs));
}
