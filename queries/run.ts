import type { Config } from '../model/config/index.ts';
import { stringLiteral } from '../model/sql.ts';
import type { Store } from '../model/store.ts';
import { type NamedQuery } from './named.ts';
import { parametersOf, type Scope } from './scope.ts';
import { type Cell, formatTable } from '../infra/table.ts';
import { formatBrowserCells } from './browsers/format.ts';
import { browserCellsOf, type MeasureRow } from './browsers/read.ts';
import { notesOn, notesOnPairing, readComparedStages } from './compared-stages.ts';
import { spansToCompare } from './comparison/by-segment.ts';
import { changesBy, comparisons, type Row, withIntervals } from './comparison/intervals.ts';

export async function runNamed(
  admin: Store,
  config: Config,
  query: NamedQuery,
  scope: Scope,
  signal?: AbortSignal,
): Promise<Row[]> {
  const rows = await admin.rows<Row>(query.sql, parametersOf(scope), { signal });
  const by = comparisons[query.name];
  if (!by || rows.length === 0) return rows;
  // The rollups outlive the raw rows, and an interval must be of the rows that are counted beside it.
  const [oldest] = await admin.rows<{ minute: string }>('SELECT toStartOfMinute(min(time)) AS minute FROM connections');
  const from = new Date(Math.max(Date.parse(oldest!.minute), scope.from?.getTime() ?? 0));
  const [stages, spans] = await Promise.all([
    readComparedStages(admin, scope, signal),
    spansToCompare(admin, config, scope.experiment),
  ]);
  return withIntervals(rows, by, await changesBy(admin, config, { ...scope, from }, { stages, spans }, by, signal));
}

/** What a reader must know of the stages behind a query's rows. One that shows each stage by itself leaves none out. */
export async function notesFor(store: Store, query: NamedQuery, scope: Scope, signal?: AbortSignal): Promise<string[]> {
  const view = /FROM compared_(\w+)_in\(/.exec(query.sql)?.[1];
  if (!view) return [];
  const stages = await readComparedStages(store, scope, signal);
  const { notes, earlier_to } = notesOn(stages);
  const isPaired = view !== 'stages' && scope.source === 'visitor';
  return [
    ...notes,
    ...(earlier_to ? [`To see those, pass --to ${earlier_to}.`] : []),
    ...(isPaired ? notesOnPairing(stages, query.parameters.includes('arm') ? scope.arm : '') : []),
  ];
}

/** A statement that gives these rows, so that ClickHouse can write them in any of its formats. */
export function selecting(rows: readonly Row[]): string {
  const typeOf = (column: string): string => {
    if (column.endsWith('_ms')) return 'Float64';
    if (column === 'too_small') return 'Bool';
    const kind = typeof rows[0]![column];
    return kind === 'boolean' ? 'Bool' : kind === 'number' ? 'UInt64' : 'String';
  };
  const structure = Object.keys(rows[0]!).map((column) => `${column} Nullable(${typeOf(column)})`);
  const data = rows.map((row) => JSON.stringify(row)).join('\n');
  return `SELECT * FROM format(JSONEachRow, '${structure.join(', ')}', ${stringLiteral(data)})`;
}

/**
 * The rows as a table for a terminal. A comparison has too many columns for one, so its pairs and intervals share
 * cells.
 */
export function formatRows(query: NamedQuery, rows: readonly Row[]): string {
  if (query.name === 'compare-browsers') return formatBrowserCells(browserCellsOf(rows as unknown as MeasureRow[]));
  const by = comparisons[query.name];
  if (!by) {
    const isAlone = ({ compared }: Row): boolean => compared === false;
    const columns = Object.keys(rows[0]!).filter((column) => column !== 'compared' || rows.some(isAlone));
    const cell = (column: string, value: Cell): Cell => (column === 'too_small' ? (value ? 'too small' : '') : value);
    const table = formatTable(
      columns.map((column) => (column === 'too_small' ? 'sample' : column)),
      rows.map((row) => columns.map((column) => cell(column, row[column] ?? null))),
    );
    if (rows.every(isAlone)) return `${table}\n\nNo stage in this range has both arms, so this describes one arm.`;
    return rows.some(isAlone) ? `${table}\n\nA row that is not compared has no stage with both arms.` : table;
  }
  const fixed = (value: Cell): string => (typeof value === 'number' ? value.toFixed(2) : '–');
  const signed = (value: Cell): string => `${Number(value) > 0 ? '+' : ''}${fixed(value)}`;
  const change = (row: Row, quantile: string): string => {
    const [finding, estimate, low, high] = ['finding', 'change_ms', 'change_low_ms', 'change_high_ms'].map(
      (suffix) => row[`${quantile}_${suffix}`],
    );
    if (row.not_judged) return '–';
    if (!row.compared) return 'not in both arms';
    return finding ? `${signed(estimate)} [${signed(low)}, ${signed(high)}] ${finding}` : 'too small to judge';
  };
  const table = formatTable(
    [...by, 'speed, ms', 'clients', 'handshakes', 'p50 ms', 'p50 change, ms', 'p95 ms', 'p95 change, ms'],
    rows.map((row) => [
      ...by.map((column) => row[column] ?? 'unknown'),
      change(row, 'speed'),
      `${row.control_clients} / ${row.treatment_clients}`,
      `${row.control_handshakes} / ${row.treatment_handshakes}`,
      `${fixed(row.control_p50_ms)} / ${fixed(row.treatment_p50_ms)}`,
      change(row, 'p50'),
      `${fixed(row.control_p95_ms)} / ${fixed(row.treatment_p95_ms)}`,
      change(row, 'p95'),
    ]),
  );
  const { arm, not_judged } = rows[0]!;
  const note = not_judged
    ? `No changes are given: ${not_judged}.`
    : "Changes and intervals are by the verdict's method.\nSpeed is the change in the median full handshake, with the network taken out.";
  return `${table}\n\nPairs are control / ${arm}. ${note}`;
}
