// The one writer of the verdict's rollups. Only the store role runs it.
import type { Store } from '../../model/store.ts';
import { StatementError } from '../../store/client.ts';
import {
  countRows,
  freshReplicas,
  isDue,
  isRecountDue,
  type RefreshOptions,
  settlingMs,
  storeTimeMs,
} from './pacing.ts';
import { type Limits, planJoin, type PlannedSpan, planSpans, recordsPerSpan, withoutNewestSpan } from './plan.ts';
import {
  type BuiltSpan,
  inSpan,
  mostEachIn,
  readSpans,
  buildMarker,
  type Span,
  stageKey,
  summarySettings,
} from './spans.ts';
import { clientsSql, comparable, overallDimension, spanSummaries, summaryFormat } from './summaries.ts';

export interface SpanOptions extends RefreshOptions {
  /** Left out, all. */
  readonly experiment?: string;
  readonly recordsPerSpan?: number;
  /** Whether a busy stage's newest rows may wait for their piece, which takes up to about 95 s. */
  readonly mayLeaveEnd?: boolean;
}

const keys = 'experiment, stage, starts, ends, last_minute, build';
const keyValues =
  '{experiment:String}, {stage:UInt64}, {starts:UInt32}, {ends:UInt32}, {last_minute:UInt32}, {build:UInt64}';
const ofStage = 'experiment = {experiment:String} AND stage = {stage:UInt64}';

const building = (hasSegments: boolean): string[] => [
  `INSERT INTO verdict_clients (experiment, stage, last_minute, dimension, arm, value, clients, failed_handshakes, no_request)
   SELECT {experiment:String}, {stage:UInt64}, {last_minute:UInt32}, * FROM (${clientsSql(inSpan)})`,
  ...spanSummaries.map(
    ({ table, fields, dimensions, sql }) => `
      INSERT INTO ${table} (${keys}, dimension, cells)
      SELECT ${keyValues}, * FROM (
        SELECT dimension, groupArray((${fields}))
        FROM (${sql(hasSegments ? dimensions : overallDimension, inSpan, '{mostEach:UInt64}')}) GROUP BY dimension
        UNION ALL SELECT '${buildMarker}', []
      )`,
  ),
];

/** Statements that copy an open span's cells to its closed range, for when some of its raw rows may have expired. */
const keeping = spanSummaries.map(
  ({ table }) => `
    INSERT INTO ${table} (${keys}, dimension, cells)
    SELECT ${keyValues}, dimension, cells FROM ${table} FINAL
    WHERE ${ofStage} AND starts = {starts:UInt32} AND ends = {endedBefore:UInt32}`,
);

/** Empties the cells of spans that have been closed or joined. Takes the ranges that are in use. */
const sweeping = spanSummaries.map(
  ({ table }) => `
    INSERT INTO ${table} (${keys}, dimension)
    SELECT experiment, stage, starts, ends, last_minute, build + 1, dimension FROM ${table} FINAL
    WHERE ${ofStage} AND NOT has(arrayZip({starts:Array(UInt32)}, {ends:Array(UInt32)}), (starts, ends))
      AND build < {beforeMs:UInt64} AND cells.size0 > 0`,
);
/** Cells are swept only this long after their build, so those that a second store role is just writing stay. */
const sweepAfterMs = 600_000;
/** A span without segments is tried again this often. */
const retryAfterMs = 300_000;

const countIn = (store: Store, span: Span, signal?: AbortSignal): Promise<number> =>
  countRows(store, `${inSpan} AND ${comparable}`, { ...span }, signal);

function record(store: Store, built: Omit<BuiltSpan, 'isReadable'>): Promise<void> {
  const { experiment, stage, kind, starts, ends, first_minute, last_minute } = built;
  const { records, build, took_ms, format, has_segments, found, checked } = built;
  const span = { experiment, stage, kind, starts, ends, first_minute, last_minute };
  return store.insert('verdict_spans', [{ ...span, records, build, took_ms, format, has_segments, found, checked }]);
}

async function buildSpan(store: Store, planned: PlannedSpan, signal?: AbortSignal): Promise<void> {
  const { span, delivered, built, frozen } = planned;
  const [build, began] = [Math.max(await storeTimeMs(store), (built?.build ?? 0) + 1), performance.now()];
  const { records } = delivered;
  const { found, format } = frozen ? built! : { found: await countIn(store, span, signal), format: summaryFormat };
  const parameters = { ...span, build, mostEach: mostEachIn({ ...span, records }), endedBefore: built?.ends ?? 0 };
  const settings = { ...summarySettings, ...freshReplicas };
  async function run(statements: readonly string[]): Promise<void> {
    for (const sql of statements) await store.run(sql, parameters, { signal, settings });
  }
  let has_segments = !frozen || built!.has_segments;
  try {
    await run(frozen ? keeping : building(true));
  } catch (error) {
    // Segments take most of the memory, and the overall guardrails must not be lost with them.
    if (frozen || !(error instanceof StatementError)) throw error;
    has_segments = false;
    await run(building(false));
  }
  // Written last: a build that is cut short leaves the span out of date, and is done again.
  const took_ms = Math.round(performance.now() - began);
  await record(store, { ...span, records, build, took_ms, format, has_segments, found, checked: build });
}

const again = (built: BuiltSpan): PlannedSpan => ({
  span: built,
  delivered: { records: built.records, arrivedMs: 0 },
  built,
  frozen: false,
  waitingSinceMs: undefined,
});

/**
 * The builds that a stage needs though no row has arrived: joining pieces, spans that missed rows, and one span of an
 * older format or without segments.
 */
async function upkeepOf(store: Store, chain: readonly BuiltSpan[], limits: Limits, signal?: AbortSignal) {
  const joined = planJoin(chain, limits);
  if (joined) return [joined];
  const horizon = (limits.nowMs - limits.rawRetentionMs) / 1000;
  const whole = chain.filter(({ first_minute }) => first_minute >= horizon);
  const older = whole.findLast(
    ({ format, has_segments, build }) =>
      format < summaryFormat || (!has_segments && limits.nowMs >= build + retryAfterMs),
  );
  const work = older ? [older] : [];
  for (const built of whole.filter((own) => own !== older && isRecountDue(own, limits.nowMs))) {
    if ((await countIn(store, built, signal)) !== built.found) work.push(built);
    else await record(store, { ...built, checked: limits.nowMs });
  }
  return work.map(again);
}

/** Builds the spans that have received rows, and then those of `upkeepOf`. */
export async function refreshSpans(store: Store, options: SpanOptions): Promise<void> {
  const { paced, signal, experiment, rawRetentionMs } = options;
  const nowMs = await storeTimeMs(store);
  const limits = { nowMs, rawRetentionMs, recordsPerSpan: options.recordsPerSpan ?? recordsPerSpan };
  let prepared: Promise<unknown> | undefined;
  const reshaped = new Map<string, Span>();
  async function build(planned: PlannedSpan): Promise<void> {
    // The job that names clients reports its own failures, and no guardrail needs a name.
    await (prepared ??= options
      .prepare()
      .catch((error) => error instanceof StatementError || Promise.reject(error as Error)));
    await buildSpan(store, planned, signal);
    if (planned.built && planned.built.ends !== planned.span.ends) reshaped.set(stageKey(planned.span), planned.span);
  }

  const isNeeded = ({ span, delivered, built, frozen }: PlannedSpan): boolean =>
    span.ends !== built?.ends ||
    (!frozen && !built.isReadable && nowMs >= built.build + built.took_ms + settlingMs) ||
    isDue(delivered, built, nowMs, paced, span.kind === 'open');
  const plans = await planSpans(store, limits, experiment);
  const needed = plans.flatMap(({ planned = [] }) =>
    (paced && options.mayLeaveEnd ? withoutNewestSpan(planned, nowMs) : planned).filter(isNeeded),
  );
  for (const planned of needed) await build(planned);

  const before = plans.flatMap(({ built }) => built);
  const current = needed.length > 0 ? await readSpans(store, experiment) : before;
  for (const chain of Map.groupBy(current, stageKey).values()) {
    for (const planned of await upkeepOf(store, chain, limits, signal)) await build(planned);
  }

  // What was in use when this round began stays for now, since a verdict may be reading it.
  const inUse = Map.groupBy([...before, ...current], stageKey);
  for (const [key, span] of reshaped) {
    const [starts, ends] = [inUse.get(key)!.map((own) => own.starts), inUse.get(key)!.map((own) => own.ends)];
    const parameters = { experiment: span.experiment, stage: span.stage, starts, ends, beforeMs: nowMs - sweepAfterMs };
    for (const sql of sweeping) await store.run(sql, parameters, { signal });
  }
}
