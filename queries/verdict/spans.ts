// Cuts each stage into spans of bounded size, and works out which of them are out of date.
import type { Store } from '../../model/store.ts';
import { type Built, type Delivered, isTrickle, settlingMs } from './pacing.ts';

/** The end of a stage's last span. */
export const forever = 2 ** 32 - 1;
/** Bounds the time and memory of one build, and so how old a verdict's data is. */
export const recordsPerSpan = 1_000_000;
const longestSpanMs = 7 * 86_400_000;

/** Times are in Unix seconds. */
export interface Span {
  readonly experiment: string;
  readonly stage: number;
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
  /** When the oldest rows that it lacks arrived, if they matter. */
  readonly waitingSinceMs: number | undefined;
}

/** Two builders at once may cut a stage at different minutes. Following the ends skips what the loser left behind. */
function chain(spans: readonly BuiltSpan[]): BuiltSpan[] {
  const byStart = new Map(spans.map((span) => [span.starts, span]));
  const linked: BuiltSpan[] = [];
  for (let span = byStart.get(0); span; span = byStart.get(span.ends)) linked.push(span);
  return linked;
}

const stageKey = ({ experiment, stage }: { experiment: string; stage: number }): string => `${stage} ${experiment}`;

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

/** One stage's spans as they should be. `minutes` is in order, and `built` is the stage's chain. */
export function planStage(
  stage: Pick<Span, 'experiment' | 'stage'>,
  minutes: readonly Minute[],
  built: readonly BuiltSpan[],
  limits: Limits,
): PlannedSpan[] {
  const horizon = (limits.nowMs - limits.rawRetentionMs) / 1000;
  const longest = Math.min(longestSpanMs, limits.rawRetentionMs / 2) / 1000;
  const plan: PlannedSpan[] = [];
  let [starts, next] = [0, 0];
  for (let index = 0; starts !== forever; index++) {
    const last = built[index];
    const frozen = last !== undefined && last.first_minute < horizon;
    const own: Minute[] = [];
    let [ends, records] = [last?.ends ?? forever, 0];
    if (frozen && ends === forever) ends = last.last_minute + 60;
    for (let minute; (minute = minutes[next]) && minute.minute < ends; next++) {
      const isFull = records >= limits.recordsPerSpan || minute.minute - (own[0] ?? minute).minute >= longest;
      if (ends === forever && isFull) {
        ends = minute.minute;
        break;
      }
      own.push(minute);
      records += minute.records;
    }
    if (frozen) {
      const delivered = { records: last.records, arrivedMs: 0 };
      plan.push({ span: { ...last, ends }, delivered, built: last, frozen, waitingSinceMs: undefined });
    } else if (own.length > 0) {
      const delivered = { records, arrivedMs: own.reduce((newest, { arrivedMs }) => Math.max(newest, arrivedMs), 0) };
      const matters = !last || (records !== last.records && (ends === forever || !isTrickle(delivered, last)));
      const unseen = own.filter(({ arrivedMs }) => matters && arrivedMs > (last?.build ?? 0));
      plan.push({
        span: { ...stage, starts, ends, first_minute: own[0]!.minute, last_minute: own.at(-1)!.minute },
        delivered,
        built: last,
        frozen,
        waitingSinceMs:
          unseen.length > 0 ? unseen.reduce((oldest, m) => Math.min(oldest, m.arrivedMs), Infinity) : undefined,
      });
    }
    starts = ends;
  }
  return plan;
}

/** The spans of every stage that may be out of date, the most recent stage first. */
export async function planSpans(store: Store, limits: Limits, experiment?: string): Promise<PlannedSpan[]> {
  const built = Map.groupBy(await readSpans(store, experiment), stageKey);
  const stages = await store.rows<Delivered & { experiment: string; stage: number }>(
    `SELECT experiment, stage, sum(compared) AS records, toUnixTimestamp64Milli(max(arrived)) AS arrivedMs
     FROM rollup_minutes WHERE compared > 0 AND {experiment:String} IN ('', experiment)
     GROUP BY experiment, stage ORDER BY max(minute) DESC`,
    { experiment: experiment ?? '' },
  );
  const plan: PlannedSpan[] = [];
  for (const { records, arrivedMs, ...stage } of stages) {
    const own = built.get(stageKey(stage)) ?? [];
    const isCurrent = records === own.reduce((sum, span) => sum + span.records, 0);
    if (isCurrent && own.every(({ build }) => build >= arrivedMs + settlingMs)) continue;
    const minutes = await store.rows<Minute>(
      `SELECT toUInt32(m.minute) AS minute, sum(compared) AS records, toUnixTimestamp64Milli(max(arrived)) AS arrivedMs
       FROM rollup_minutes AS m
       WHERE experiment = {experiment:String} AND stage = {stage:UInt64} AND compared > 0
         AND m.minute >= toDateTime({horizon:UInt32})
       GROUP BY minute ORDER BY minute`,
      { ...stage, horizon: Math.max(0, Math.floor((limits.nowMs - limits.rawRetentionMs) / 1000)) },
    );
    plan.push(...planStage(stage, minutes, own, limits));
  }
  return plan;
}
