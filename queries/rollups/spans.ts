// A stage is summarised in spans of bounded size. This is what they are, and which of them the store has.
import { readSql } from '../../model/sql.ts';
import type { Store } from '../../model/store.ts';
import { timeWithin } from '../../model/time.ts';
import type { Built } from './pacing.ts';
import { spanSummaries } from './summaries.ts';

/** The end of an open span. */
export const forever = 2 ** 32 - 1;

/**
 * A stage's last span is `open`. While it grows it is closed early, as a `piece`, so that taking in the newest rows
 * stays cheap. Pieces that add up to a `whole` span are then built again as one.
 */
export type SpanKind = 'open' | 'piece' | 'whole';

/** Times are in Unix seconds. */
export interface Span {
  readonly experiment: string;
  readonly stage: number;
  readonly kind: SpanKind;
  /** 0 for a stage's first. */
  readonly starts: number;
  readonly ends: number;
  readonly first_minute: number;
  readonly last_minute: number;
}

export interface BuiltSpan extends Span, Built {
  readonly format: number;
  /** False if the store could build only its overall cells. */
  readonly has_segments: boolean;
  /** False while its cells have yet to reach the replica that was asked. */
  readonly isReadable: boolean;
}

export const stageKey = ({ experiment, stage }: { experiment: string; stage: number }): string =>
  `${stage} ${experiment}`;

/** Where a stage's first span starts: 0, until its first spans have expired. */
export const startOf = (spans: readonly Span[]): number =>
  spans.length === 0 ? 0 : spans.reduce((first, { starts }) => Math.min(first, starts), forever);

/** One stage's spans in order, each starting where the last ends. That skips the pieces that have been joined. */
function chain(spans: readonly BuiltSpan[]): BuiltSpan[] {
  const byStart = new Map(spans.map((span) => [span.starts, span]));
  const linked: BuiltSpan[] = [];
  for (let span = byStart.get(startOf(spans)); span; span = byStart.get(span.ends)) linked.push(span);
  return linked;
}

/**
 * The dimension of a marker row. Each build writes one with its cells, even if it has none, to show that they are
 * there.
 */
export const buildMarker = 'built';

const markers = spanSummaries.map(
  ({ table }) => `SELECT experiment, stage, starts, ends, max(build) AS build FROM ${table}
    WHERE dimension = '${buildMarker}' GROUP BY ALL`,
);
const spansSql = readSql(import.meta, 'spans').replace('/* markers */', markers.join(' UNION ALL '));

/** The built spans of one experiment, or of all. Each stage's are in order. */
export async function readSpans(store: Store, experiment?: string): Promise<BuiltSpan[]> {
  const spans = await store.rows<BuiltSpan>(spansSql, { experiment: experiment ?? '', tables: markers.length });
  return [...Map.groupBy(spans, stageKey).values()].flatMap(chain);
}

/** The raw rows of one span. Takes the fields of a `Span`. */
export const inSpan = `experiment = {experiment:String} AND stage = {stage:UInt64} AND source = 'visitor'
  AND ${timeWithin('{first_minute:UInt32}', '{last_minute:UInt32} + 60')}`;

/** The raw rows of several spans of one experiment, as a condition without parameters. */
export const inAnyOf = (spans: readonly Span[]): string =>
  spans
    .map((span) => `(stage = ${span.stage} AND ${timeWithin(span.first_minute, span.last_minute + 60)})`)
    .join(' OR ') || 'false';

/**
 * The most connections that a client may have in a span and still count. A client counts once in each span. One that is
 * busy enough to fill spans by itself would thus keep its weight however many others came, so it counts only in the
 * first.
 */
export function mostEachIn({ starts, records }: Span & { readonly records: number }): number {
  return starts === 0 ? Number.MAX_SAFE_INTEGER : Math.max(10_000, Math.ceil(records / 10));
}

export const summarySettings = {
  // A tuple of named columns would be matched to the table's by name in some versions, and by position in others.
  enable_named_columns_in_function_tuple: 0,
  // Each thread gathers arrays of its own, and joining those up costs more than a third thread gains.
  max_threads: 2,
};
