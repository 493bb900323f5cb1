// The planner: cuts each stage into spans, and works out which of them are out of date. The writer builds what it
// plans, and a reader summarises that for itself.
import { readSql } from '../../model/sql.ts';
import type { Store } from '../../model/store.ts';
import { clockSkewMs, type Delivered, isTrickle, settlingMs } from './pacing.ts';
import { type BuiltSpan, forever, readSpans, type Span, stageKey, startOf } from './spans.ts';

/** The size of a whole span. It bounds the time and memory of one build, and so how old a verdict's data is. */
export const recordsPerSpan = 1_000_000;
const piecesPerSpan = 10;
const longestSpanMs = 7 * 86_400_000;
/**
 * How long after its end a minute may close a piece. Its rows have mostly arrived by then, so the piece is built only
 * once.
 */
const closingAfterMs = 30_000;

/** The time until a minute can next be closed, with room for a store whose clock is a little behind. */
export const untilClosingMs = (nowMs: number): number => 60_000 - ((nowMs - closingAfterMs - 3000) % 60_000);

export interface Minute extends Delivered {
  readonly minute: number;
}

export interface PlannedSpan {
  readonly span: Span;
  readonly delivered: Delivered;
  readonly built: BuiltSpan | undefined;
  /** Some of its raw rows may be gone, so it keeps its last build, and only its end is set. */
  readonly frozen: boolean;
  /**
   * When the oldest row that its last build lacks arrived. Undefined if it lacks none, or too few to matter
   * (`isTrickle`).
   */
  readonly waitingSinceMs: number | undefined;
}

export interface Limits {
  readonly nowMs: number;
  readonly rawRetentionMs: number;
  readonly recordsPerSpan: number;
}

const longestOf = ({ rawRetentionMs }: Limits): number => Math.min(longestSpanMs, rawRetentionMs / 2) / 1000;
const recordsIn = (parts: readonly { records: number }[]): number => parts.reduce((sum, p) => sum + p.records, 0);

type Bounds = Pick<Span, 'kind' | 'ends'>;

/** Where a span with no end yet is to be closed, if at all. `minutes` begins with its first, and `isNext` says that a built span ends there. */
function boundsOf(minutes: readonly Minute[], last: BuiltSpan | undefined, isNext: boolean, limits: Limits): Bounds {
  const isGrowing = last ? minutes.some(({ minute }) => minute > last.last_minute) : isNext;
  let bounds: Bounds = { kind: 'open', ends: forever };
  let records = 0;
  for (const { minute, records: own } of minutes) {
    const isFull = records >= limits.recordsPerSpan || minute - minutes[0]!.minute >= longestOf(limits);
    // Duplicates count as records, and must not move a span's end into minutes that are already built.
    if (isFull && minute > (last?.last_minute ?? 0)) return { kind: 'whole', ends: minute };
    if (isGrowing && records >= limits.recordsPerSpan / piecesPerSpan && minute * 1000 <= limits.nowMs - closingAfterMs)
      bounds = { kind: 'piece', ends: minute };
    records += own;
  }
  return bounds;
}

/** One stage's spans as they should be. `minutes` is in order, and `built` is the stage's chain. */
export function planStage(
  stage: Pick<Span, 'experiment' | 'stage'>,
  minutes: readonly Minute[],
  built: readonly BuiltSpan[],
  limits: Limits,
): PlannedSpan[] {
  const horizon = (limits.nowMs - limits.rawRetentionMs) / 1000;
  const plan: PlannedSpan[] = [];
  let [from, rest] = [startOf(built), minutes];
  while (from !== forever) {
    const last = built.find(({ starts }) => starts === from);
    const frozen = last !== undefined && last.first_minute < horizon;
    const starts = from;
    const { kind, ends }: Bounds =
      last && last.kind !== 'open'
        ? last
        : frozen
          ? { kind: 'whole', ends: last.last_minute + 60 }
          : boundsOf(rest, last, built.at(-1)?.ends === starts, limits);
    const own = rest.filter(({ minute }) => minute < ends);
    const records = recordsIn(own);
    [from, rest] = [ends, rest.slice(own.length)];
    if (frozen) {
      const delivered = { records: last.records, arrivedMs: 0 };
      plan.push({ span: { ...last, kind, ends }, delivered, built: last, frozen, waitingSinceMs: undefined });
    } else if (own.length > 0) {
      const delivered = { records, arrivedMs: own.reduce((newest, { arrivedMs }) => Math.max(newest, arrivedMs), 0) };
      const matters = !last || (records !== last.records && (kind === 'open' || !isTrickle(delivered, last)));
      // A connection is recorded when it closes, so a minute's newest arrival may be far later than its first. A span
      // that was never built has been waiting since its first minute began.
      const waits = (matters ? own : []).flatMap(({ minute, arrivedMs }) =>
        !last || minute > last.last_minute
          ? Math.min(arrivedMs, (last ? minute + 60 : minute) * 1000)
          : arrivedMs > last.build
            ? arrivedMs
            : [],
      );
      plan.push({
        span: { ...stage, kind, starts, ends, first_minute: own[0]!.minute, last_minute: own.at(-1)!.minute },
        delivered,
        built: last,
        frozen,
        waitingSinceMs: waits.length > 0 ? waits.reduce((oldest, ms) => Math.min(oldest, ms)) : undefined,
      });
    }
  }
  return plan;
}

/**
 * Leaves out the open span if it holds only this minute, and follows a piece that is being closed. At that rate of
 * traffic it is soon closed itself, and its rows would be summarised twice. A reader takes them from the raw rows
 * meanwhile.
 */
export function withoutNewestSpan(planned: readonly PlannedSpan[], nowMs: number): readonly PlannedSpan[] {
  const [piece, open] = [planned.at(-2), planned.at(-1)];
  const isClosing = piece?.span.kind === 'piece' && piece.built?.ends !== piece.span.ends;
  return isClosing && open!.span.kind === 'open' && nowMs < (open!.span.first_minute + 60) * 1000
    ? planned.slice(0, -1)
    : planned;
}

/** The first run of pieces in a stage's chain that makes a whole span, as that span. */
export function planJoin(built: readonly BuiltSpan[], limits: Limits): PlannedSpan | undefined {
  const horizon = (limits.nowMs - limits.rawRetentionMs) / 1000;
  let run: BuiltSpan[] = [];
  for (const piece of built) {
    run = piece.kind === 'piece' && piece.first_minute >= horizon ? [...run, piece] : [];
    const [first, records] = [run[0], recordsIn(run)];
    if (!first || (records < limits.recordsPerSpan && piece.ends - first.first_minute < longestOf(limits))) continue;
    const { experiment, stage, starts, first_minute } = first;
    return {
      span: {
        experiment,
        stage,
        kind: 'whole',
        starts,
        ends: piece.ends,
        first_minute,
        last_minute: piece.last_minute,
      },
      delivered: { records, arrivedMs: 0 },
      built: first,
      frozen: false,
      waitingSinceMs: undefined,
    };
  }
  return undefined;
}

export interface StagePlan {
  readonly built: readonly BuiltSpan[];
  /** Undefined if nothing has arrived for some time before the last build, so that `built` is as it should be. */
  readonly planned: readonly PlannedSpan[] | undefined;
}

const stagesSql = readSql(import.meta, 'stage-records');
const minutesSql = readSql(import.meta, 'stage-minutes');

/** Plans each stage of one experiment or of all, the most recent first. Writes nothing. */
export async function planSpans(store: Store, limits: Limits, experiment?: string): Promise<StagePlan[]> {
  const chains = Map.groupBy(await readSpans(store, experiment), stageKey);
  const latest = Math.floor((limits.nowMs + clockSkewMs) / 1000);
  const horizon = Math.max(0, Math.floor((limits.nowMs - limits.rawRetentionMs) / 1000));
  type StageRecords = Delivered & Pick<Span, 'experiment' | 'stage'>;
  const stages = await store.rows<StageRecords>(stagesSql, { experiment: experiment ?? '', latest });
  const plans: StagePlan[] = [];
  for (const { records, arrivedMs, ...stage } of stages) {
    const built = chains.get(stageKey(stage)) ?? [];
    chains.delete(stageKey(stage));
    const isSettled = ({ build, isReadable }: BuiltSpan): boolean => isReadable && build >= arrivedMs + settlingMs;
    if (records === recordsIn(built) && built.every(isSettled)) {
      plans.push({ built, planned: undefined });
      continue;
    }
    const minutes = await store.rows<Minute>(minutesSql, { ...stage, latest, horizon });
    plans.push({ built, planned: planStage(stage, minutes, built, limits) });
  }
  return [...plans, ...[...chains.values()].map((built) => ({ built, planned: undefined }))];
}
