// Cuts each stage into spans of bounded size, and works out which of them are out of date.
// A span that is still growing is closed early, as a piece, so that taking in its newest rows stays cheap. Pieces that
// add up to a whole span are then built again as one.
import { readSql } from '../../model/sql.ts';
import type { Store } from '../../model/store.ts';
import { type Built, clockSkewMs, type Delivered, isTrickle, settlingMs } from './pacing.ts';

/** The end of a stage's last span. */
export const forever = 2 ** 32 - 1;
/** Bounds the time and memory of one build, and so how old a verdict's data is. */
export const recordsPerSpan = 1_000_000;
const piecesPerSpan = 10;
const longestSpanMs = 7 * 86_400_000;
/** By then a minute's rows have mostly arrived, so a piece that ends with it is built only once. */
const closingAfterMs = 30_000;

/** Times are in Unix seconds. */
export interface Span {
  readonly experiment: string;
  readonly stage: number;
  /** A whole minute, plus one second for a piece. That keeps its cells apart from those of the span it is joined into. */
  readonly starts: number;
  readonly ends: number;
  readonly first_minute: number;
  readonly last_minute: number;
}

export type BuiltSpan = Span & Built;

export interface Minute extends Delivered {
  readonly minute: number;
}

export interface PlannedSpan {
  readonly span: Span;
  readonly delivered: Delivered;
  readonly built: BuiltSpan | undefined;
  /** Some of its raw rows may be gone, so it keeps its last build, and only its end is set. */
  readonly frozen: boolean;
  /** When the oldest row that is missing from its last build arrived. Undefined if none, or only a trickle, is. */
  readonly waitingSinceMs: number | undefined;
}

const isPiece = ({ starts }: Span): boolean => starts % 60 === 1;
/** 0, until the stage's first spans have expired. */
const startOf = (spans: readonly Span[]): number =>
  spans.length === 0 ? 0 : spans.reduce((first, { starts }) => Math.min(first, starts - (starts % 60)), forever);

/** Two builders at once may cut a stage at different minutes. Following the ends skips what the loser left behind. */
function chain(spans: readonly BuiltSpan[]): BuiltSpan[] {
  const byStart = new Map(spans.map((span) => [span.starts, span]));
  const at = (time: number): BuiltSpan | undefined => {
    const whole = byStart.get(time);
    return whole && whole.ends !== forever ? whole : (byStart.get(time + 1) ?? whole);
  };
  const linked: BuiltSpan[] = [];
  for (let span = at(startOf(spans)); span; span = at(span.ends)) linked.push(span);
  return linked;
}

export const stageKey = ({ experiment, stage }: { experiment: string; stage: number }): string =>
  `${stage} ${experiment}`;

/** Of one experiment, or of all. */
export async function readSpans(store: Store, experiment?: string): Promise<BuiltSpan[]> {
  const spans = await store.rows<BuiltSpan>(
    `SELECT experiment, stage, starts, ends, toUInt32(first_minute) AS first_minute,
       toUInt32(last_minute) AS last_minute, records, build, took_ms
     FROM verdict_spans WHERE {experiment:String} IN ('', experiment)
     ORDER BY build DESC, ends LIMIT 1 BY experiment, stage, starts`,
    { experiment: experiment ?? '' },
  );
  return [...Map.groupBy(spans, stageKey).values()].flatMap(chain);
}

export interface Limits {
  readonly nowMs: number;
  readonly rawRetentionMs: number;
  readonly recordsPerSpan: number;
}

const longestOf = ({ rawRetentionMs }: Limits): number => Math.min(longestSpanMs, rawRetentionMs / 2) / 1000;
const recordsIn = (parts: readonly { records: number }[]): number => parts.reduce((sum, p) => sum + p.records, 0);

/** Where a span with no end yet is to be closed, if at all. `minutes` begins with its first. */
function boundsOf(
  starts: number,
  minutes: readonly Minute[],
  last: BuiltSpan | undefined,
  limits: Limits,
): Pick<Span, 'starts' | 'ends'> {
  const isGrowing = last !== undefined && minutes.some(({ minute }) => minute > last.last_minute);
  let [bounds, records] = [{ starts, ends: forever }, 0];
  for (const { minute, records: own } of minutes) {
    const isFull = records >= limits.recordsPerSpan || minute - minutes[0]!.minute >= longestOf(limits);
    // Second deliveries count as records, and must not move a cut into what is built.
    if (isFull && minute > (last?.last_minute ?? 0)) return { starts, ends: minute };
    if (isGrowing && records >= limits.recordsPerSpan / piecesPerSpan && minute * 1000 <= limits.nowMs - closingAfterMs)
      bounds = { starts: starts + 1, ends: minute };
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
    const last = built.find(({ starts }) => starts === from || starts === from + 1);
    const frozen = last !== undefined && last.first_minute < horizon;
    const { starts, ends } =
      last && last.ends !== forever
        ? last
        : frozen
          ? { starts: from, ends: last.last_minute + 60 }
          : boundsOf(from, rest, last, limits);
    const own = rest.filter(({ minute }) => minute < ends);
    const records = recordsIn(own);
    [from, rest] = [ends, rest.slice(own.length)];
    if (frozen) {
      const delivered = { records: last.records, arrivedMs: 0 };
      plan.push({ span: { ...last, ends }, delivered, built: last, frozen, waitingSinceMs: undefined });
    } else if (own.length > 0) {
      const delivered = { records, arrivedMs: own.reduce((newest, { arrivedMs }) => Math.max(newest, arrivedMs), 0) };
      const matters = !last || (records !== last.records && (ends === forever || !isTrickle(delivered, last)));
      // Connections close into a minute long after it, so its newest arrival may be far later than its first.
      const waits = (matters ? own : []).flatMap(({ minute, arrivedMs }) =>
        !last || minute > last.last_minute
          ? Math.min(arrivedMs, (minute + 60) * 1000)
          : arrivedMs > last.build
            ? arrivedMs
            : [],
      );
      plan.push({
        span: { ...stage, starts, ends, first_minute: own[0]!.minute, last_minute: own.at(-1)!.minute },
        delivered,
        built: last,
        frozen,
        waitingSinceMs: waits.length > 0 ? waits.reduce((oldest, ms) => Math.min(oldest, ms)) : undefined,
      });
    }
  }
  return plan;
}

/** The first run of pieces in a stage's chain that makes a whole span, as that span. */
export function planJoin(built: readonly BuiltSpan[], limits: Limits): PlannedSpan | undefined {
  const horizon = (limits.nowMs - limits.rawRetentionMs) / 1000;
  let run: BuiltSpan[] = [];
  for (const piece of built) {
    run = isPiece(piece) && piece.first_minute >= horizon ? [...run, piece] : [];
    const [first, records] = [run[0], recordsIn(run)];
    if (!first || (records < limits.recordsPerSpan && piece.ends - first.first_minute < longestOf(limits))) continue;
    const { experiment, stage, starts, first_minute } = first;
    return {
      span: { experiment, stage, starts: starts - 1, ends: piece.ends, first_minute, last_minute: piece.last_minute },
      delivered: { records, arrivedMs: 0 },
      built: first,
      frozen: false,
      waitingSinceMs: undefined,
    };
  }
  return undefined;
}

/** The spans of every stage that may be out of date, the most recent stage first. */
export async function planSpans(store: Store, limits: Limits, experiment?: string): Promise<PlannedSpan[]> {
  const built = Map.groupBy(await readSpans(store, experiment), stageKey);
  const latest = Math.floor((limits.nowMs + clockSkewMs) / 1000);
  const stages = await store.rows<Delivered & { experiment: string; stage: number }>(
    `SELECT experiment, stage, sum(compared) AS records, toUnixTimestamp64Milli(max(arrived)) AS arrivedMs
     FROM rollup_minutes WHERE compared > 0 AND {experiment:String} IN ('', experiment) AND minute <= {latest:UInt32}
     GROUP BY experiment, stage ORDER BY max(minute) DESC`,
    { experiment: experiment ?? '', latest },
  );
  const plan: PlannedSpan[] = [];
  for (const { records, arrivedMs, ...stage } of stages) {
    const own = built.get(stageKey(stage)) ?? [];
    const isCurrent = records === recordsIn(own);
    if (isCurrent && own.every(({ build }) => build >= arrivedMs + settlingMs)) continue;
    const minutes = await store.rows<Minute>(readSql(import.meta, 'stage-minutes'), {
      ...stage,
      latest,
      horizon: Math.max(0, Math.floor((limits.nowMs - limits.rawRetentionMs) / 1000)),
    });
    plan.push(...planStage(stage, minutes, own, limits));
  }
  return plan;
}
