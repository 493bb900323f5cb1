// What a reader takes from the rollups, and what it summarises for itself so as to see the newest rows. It never writes.
import type { Store } from '../../model/store.ts';
import { isTrickle, settlingMs, storeTimeMs } from './pacing.ts';
import { type PlannedSpan, planSpans, recordsPerSpan } from './plan.ts';
import type { BuiltSpan, Span } from './spans.ts';

export type LiveSpan = Span & { readonly records: number };

/** Together, `stored` and `live` hold no row twice. */
export interface SpanView {
  readonly stored: readonly BuiltSpan[];
  /** To be summarised from raw rows, since the rollups lack some of theirs. */
  readonly live: readonly LiveSpan[];
  /** How long the rows that neither has have been waiting. */
  readonly lagMs: number;
}

export interface ViewOptions {
  readonly experiment: string;
  readonly rawRetentionMs: number;
  /** The most records that the reader will summarise. The newest come first, and the rest wait for the writer. */
  readonly mostRecords: number;
}

/**
 * Values for `mostRecords`: `small` is a few seconds' work, and `slight` is so little that a page or a scrape need not
 * wait.
 */
export const backlogs = { small: 300_000, slight: 20_000 };

function isOutdated({ span, delivered, built, frozen }: PlannedSpan): boolean {
  if (frozen) return false;
  if (span.ends !== built?.ends || !built.isReadable) return true;
  if (span.kind !== 'open' && built.records > backlogs.slight && isTrickle(delivered, built)) return false;
  if (delivered.records !== built.records) return true;
  // A delivery is counted a moment before its rows can be read.
  return built.found < built.records && built.build < delivered.arrivedMs + settlingMs;
}

export async function viewSpans(store: Store, options: ViewOptions): Promise<SpanView> {
  const { experiment, rawRetentionMs, mostRecords } = options;
  const nowMs = await storeTimeMs(store);
  const [stored, live]: [BuiltSpan[], LiveSpan[]] = [[], []];
  let [room, lagMs] = [mostRecords, 0];

  /** Takes these spans from raw rows if all of them fit in `room`, and else their stored builds. */
  function take(spans: readonly PlannedSpan[]): void {
    const records = spans.reduce((sum, { delivered }) => sum + delivered.records, 0);
    if (records <= room) {
      room -= records;
      return void live.push(...spans.map(({ span, delivered }) => ({ ...span, records: delivered.records })));
    }
    for (const { built, waitingSinceMs = nowMs } of spans) {
      if (built?.isReadable) stored.push(built);
      lagMs = Math.max(lagMs, nowMs - (built && !built.isReadable ? built.build : waitingSinceMs));
    }
  }

  for (const { built, planned } of await planSpans(store, { nowMs, rawRetentionMs, recordsPerSpan }, experiment)) {
    if (!planned) {
      stored.push(...built);
      continue;
    }
    const outdated = planned.filter(isOutdated);
    stored.push(...planned.filter((span) => !outdated.includes(span)).map((span) => span.built!));
    // The open span may be cut anew, and what is stored of it then overlaps the spans that follow.
    const tail = outdated.filter((span) => !span.built || span.built.kind === 'open');
    take(tail);
    for (const span of outdated.filter((own) => !tail.includes(own)).reverse()) take([span]);
  }
  return { stored, live, lagMs };
}

export function withinStages({ stored, live, lagMs }: SpanView, stages: readonly number[]): SpanView {
  const isAmong = ({ stage }: Span): boolean => stages.includes(stage);
  return { stored: stored.filter(isAmong), live: live.filter(isAmong), lagMs };
}
