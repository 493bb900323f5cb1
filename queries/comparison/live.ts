// Adds the cells of spans that the rollups lack to those that they have.
import type { QueryOptions, Store } from '../../model/store.ts';
import { inSpan, mostEachIn, summarySettings } from '../rollups/spans.ts';
import { mostValues, type SpanSummary } from '../rollups/summaries.ts';
import type { Dimensions } from '../rollups/summaries/grouping.ts';
import type { LiveSpan } from '../rollups/view.ts';
import type { ArmCell } from './evidence.ts';

type Fields = Record<string, unknown>;
const identity = ['stage', 'dimension', 'arm', 'value', 'handshakes'];
const keyOf = (cell: Fields): string => JSON.stringify(identity.map((field) => cell[field]));

/** The field that holds this array's keys. Every array of a cell runs parallel to `bins` or to `groups`. */
const indexOf = (field: string): string => (field === 'bins' || field === 'counts' ? 'bins' : 'groups');

/** Adds up one segment's cells of two spans, as the SQL in cells.ts does. */
function added(a: Fields, b: Fields): Fields {
  const [main, other] = Number(b.failed_handshakes_clients) > Number(a.failed_handshakes_clients) ? [b, a] : [a, b];
  const sumOf = (field: string): unknown => {
    if (identity.includes(field) || typeof a[field] === 'string') return main[field] || other[field];
    if (typeof a[field] === 'number') return a[field] + (b[field] as number);
    const dense: number[] = [];
    for (const cell of [a, b]) {
      const values = cell[field] as number[];
      (cell[indexOf(field)] as number[]).forEach((key, at) => (dense[key] = (dense[key] ?? 0) + values[at]!));
    }
    return dense.flatMap((value, key) => (field === indexOf(field) ? key : value));
  };
  return Object.fromEntries(Object.keys(a).map((field) => [field, sumOf(field)]));
}

/** One cell for each segment of either list. */
export function addCells<Cell extends ArmCell>(cells: readonly Cell[], more: readonly Cell[]): Cell[] {
  const sums = new Map<string, Fields>();
  for (const cell of [...cells, ...more] as Fields[]) {
    const before = sums.get(keyOf(cell));
    sums.set(keyOf(cell), before ? added(before, cell) : cell);
  }
  return [...sums.values()] as Cell[];
}

/** Keeps each dimension's commonest values, since in a flood of made-up names each span has others. */
function commonest<Cell extends ArmCell>(cells: readonly Cell[], dimensions: Dimensions, fewest: number): Cell[] {
  return [...Map.groupBy(cells, ({ dimension }) => dimension)].flatMap(([dimension, all]) =>
    [...Map.groupBy(all, ({ value }) => value).values()]
      .map((own) => ({ own, clients: own.reduce((sum, { clients }) => sum + clients, 0) }))
      .filter(({ clients }) => dimension !== 'fingerprint' || clients >= fewest)
      .sort((a, b) => b.clients - a.clients)
      .slice(0, mostValues(dimensions[dimension]!))
      .flatMap(({ own }) => own),
  );
}

/** A fingerprint with fewer clients can show nothing. */
export const fewestClientsPerFingerprint = 3;

/** Adds the cells of the live spans to the stored ones. It reads one span at a time, which bounds the memory. */
export async function withLiveCells<Cell extends ArmCell>(
  store: Store,
  stored: readonly Cell[],
  live: readonly LiveSpan[],
  dimensions: Dimensions,
  summary: SpanSummary['sql'],
  options: QueryOptions,
): Promise<readonly Cell[]> {
  let cells = stored;
  for (const [index, span] of live.entries()) {
    const rows = await store.rows<Cell>(
      summary(dimensions, inSpan, '{mostEach:UInt64}'),
      { ...span, mostEach: mostEachIn(span) },
      { ...options, settings: summarySettings },
    );
    const own = rows.map((row) => ({ ...row, stage: span.stage }));
    cells = commonest(addCells(cells, own), dimensions, index === live.length - 1 ? fewestClientsPerFingerprint : 0);
  }
  return cells;
}
