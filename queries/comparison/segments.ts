// The verdict's latency intervals for any segments and time range.
import type { VerdictSettings } from '../../model/config/verdict.ts';
import { controlArm } from '../../model/record.ts';
import type { Store } from '../../model/store.ts';
import type { ByArm, Change, Changes, HandshakeKind } from '../../model/verdict.ts';
import { timeWithin } from '../../model/time.ts';
import { readStoredTimings } from './cells.ts';
import { pairsOf, type TimingsCell } from './evidence.ts';
import { overallLevels, segmentLevels } from './levels.ts';
import { addCells } from './live.ts';
import { latencyOf, timedClients, timesOf } from './times.ts';
import { inAnyOf, type Span, summarySettings } from '../rollups/spans.ts';
import type { SpanView } from '../rollups/view.ts';
import { separator, timingDimensions, timingsSql } from '../rollups/summaries.ts';

const groupingColumns = ['client_family', 'os', 'device', 'network', 'edge', 'country'] as const;
export type GroupingColumn = (typeof groupingColumns)[number];

export interface SegmentQuery {
  /** Empty for one overall row. */
  readonly by: readonly GroupingColumn[];
  readonly experiment?: string;
  readonly from?: Date;
  readonly to?: Date;
  readonly source?: 'visitor' | 'probe';
  readonly filters?: Partial<Record<GroupingColumn, string>>;
  /** The stages that do not count. */
  readonly leftOut?: readonly number[];
  /** The only arm to compare. Left out, each that has handshakes. */
  readonly arm?: string;
  /** The kind whose clients are counted. Left out, all. */
  readonly handshakes?: HandshakeKind;
  readonly signal?: AbortSignal;
}

export interface SegmentChanges {
  readonly arm: string;
  /** In the order of `by`; null where unknown. */
  readonly values: readonly (string | null)[];
  /** Whether some stage has the segment in both arms. */
  readonly compared: boolean;
  /** In the stages that have both arms, or in all if none has. A client counts once in each. */
  readonly clients: ByArm<number>;
  readonly speed: Change;
  readonly latency: Readonly<Record<HandshakeKind, Changes>>;
}

/** Reads the cells: from the rollups for the spans that lie wholly in the range, and from raw rows for the rest. */
async function readCells(
  store: Store,
  experiment: string,
  view: SpanView,
  query: SegmentQuery,
  columns: GroupingColumn[],
): Promise<TimingsCell[]> {
  const { source = 'visitor', leftOut = [], signal } = query;
  const seconds = (date: Date): number => Math.min(2 ** 32 - 1, Math.max(0, date.getTime() / 1000));
  const [from, to] = [seconds(query.from ?? new Date(0)), seconds(query.to ?? new Date(5e12))];
  const dimension = columns.join() || 'overall';
  const options = { signal, settings: summarySettings };
  function readRaw(ranges: string): Promise<TimingsCell[]> {
    const where = `experiment = {experiment:String} AND source = {source:String} AND (${ranges})
      AND NOT has({leftOut:Array(UInt64)}, stage)
      AND ${timeWithin('{from:Decimal64(3)}', '{to:Decimal64(3)}')}`;
    return store.rows(timingsSql({ [dimension]: columns }, where), { experiment, source, from, to, leftOut }, options);
  }
  if (source !== 'visitor' || !Object.hasOwn(timingDimensions, dimension)) return readRaw('true');

  const isTouched = (span: Span): boolean =>
    span.last_minute + 60 > from && span.first_minute < to && !leftOut.includes(span.stage);
  // A range that has not ended yet leaves out no row, though it may end within the newest span's last minute.
  const end = to >= Date.now() / 1000 ? Infinity : to;
  const whole: Span[] = view.stored.filter(
    (span) => isTouched(span) && span.first_minute >= from && span.last_minute + 60 <= end,
  );
  const cut = [...view.stored, ...view.live].filter((span) => isTouched(span) && !whole.includes(span));
  // Two statements, since planning one takes longer than running it, and uses a single core.
  const [stored, raw] = await Promise.all([
    readStoredTimings(store, experiment, whole, dimension, options),
    cut.length > 0 ? readRaw(inAnyOf(cut)) : [],
  ]);
  return addCells(stored, raw);
}

/** Each segment's changes, the largest segment first. The intervals hold for all the rows together. */
export async function readSegmentChanges(
  store: Store,
  experiment: string,
  view: SpanView,
  query: SegmentQuery,
  settings: VerdictSettings,
): Promise<SegmentChanges[]> {
  const { by, filters = {}, handshakes: kind = 'all' } = query;
  const columns = groupingColumns.filter((column) => by.includes(column) || filters[column] !== undefined);
  const partOf = (value: string, column: GroupingColumn): string =>
    value.split(separator)[columns.indexOf(column)] ?? '';
  const cells = (await readCells(store, experiment, view, query, columns)).filter(({ value }) =>
    columns.every((column) => filters[column] === undefined || filters[column] === partOf(value, column)),
  );
  const arms = [...new Set(cells.map(({ arm }) => arm))].filter((arm) => arm !== controlArm).sort();
  const segments = Map.groupBy(cells, ({ value }) => value);
  const tests = Math.max(1, arms.length);
  const levels = columns.length === 0 ? overallLevels(settings, tests) : segmentLevels(settings, tests, segments.size);
  const size = ({ clients }: SegmentChanges): number => clients.control + clients.treatment;
  return (query.arm ? [query.arm] : arms).flatMap((arm) =>
    [...segments]
      .map(([value, own]) => {
        const timed = own.filter(({ handshakes }) => handshakes === kind);
        return {
          arm,
          values: by.map((column) => partOf(value, column) || null),
          compared: pairsOf(timed, arm).length > 0,
          clients: timedClients(timed, arm, kind),
          ...latencyOf(timesOf(own, arm), levels),
        };
      })
      .filter((segment) => size(segment) > 0)
      .sort((a, b) => size(b) - size(a) || (a.values.join() < b.values.join() ? -1 : 1)),
  );
}
