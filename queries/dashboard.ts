// Runs the dashboard's statements: on the rows themselves while they are few, else on the rollups.
import type { Store } from '../model/store.ts';
import { readQuery, withValues } from './named.ts';
import { dayMs, hourMs, parametersOf, type Scope, sqlTime, stepFor } from './scope.ts';

/** Rows, with a statement that gives them again in the SQL editor. */
export interface Answer<Row> {
  readonly rows: Row[];
  readonly sql: string;
}

export interface Reading {
  readonly origin: 'rows' | 'rollups';
  /** False while an upgrade has yet to fill `clients_hourly` and `countries_hourly` for the range. */
  readonly hasSegments?: boolean;
  /** With the range that is really read, and a step that suits it. */
  readonly scope: Scope & { readonly from: Date; readonly to: Date };
}

export async function ask<Row>(
  store: Store,
  sql: string,
  values: Record<string, string | number>,
  signal?: AbortSignal,
): Promise<Answer<Row>> {
  const rows = await store.rows<Row>(sql, values, { signal });
  const withoutIdleFilters = sql.replace(/^ *AND \(\{(\w+):String\} = '' OR .*\n?/gm, (line, name: string) =>
    values[name] === '' ? '' : line,
  );
  return { rows, sql: withValues(withoutIdleFilters, values) };
}

const mostRowsToScan = 1_000_000;
const periodsInChart = 60;
const down = (time: Date, unitMs: number): Date => new Date(Math.floor(time.getTime() / unitMs) * unitMs);
const up = (time: Date, unitMs: number): Date => new Date(Math.ceil(time.getTime() / unitMs) * unitMs);

/** Undefined if the range has no connections. Rows before `rawSince` may have expired. Needs the admin's login. */
export async function planReading(
  store: Store,
  scope: Scope,
  rawSince: Date,
  signal?: AbortSignal,
): Promise<Reading | undefined> {
  type Extent = { total: number; first: string; last: string };
  const [hours] = await store.rows<Extent & { filled: string | null }>(
    readQuery('dashboard/extent-of-rollups'),
    parametersOf({ ...scope, from: scope.from && down(scope.from, hourMs) }),
    { signal },
  );
  const { total, first, last, filled } = hours!;
  if (total > 0) {
    // Rounding inwards keeps out what the range excludes, such as a rolled-back attempt.
    const from = new Date(Math.max(Date.parse(first), up(scope.from ?? new Date(0), hourMs).getTime()));
    const to = new Date(Math.min(Date.parse(last), scope.to ? down(scope.to, hourMs).getTime() : Infinity));
    const spanMs = to.getTime() - from.getTime();
    if ((total > mostRowsToScan && spanMs >= 3 * hourMs) || (from < rawSince && spanMs > 0)) {
      const stepMs = Math.max(hourMs, stepFor(spanMs, periodsInChart));
      const hasSegments = filled !== null && new Date(filled) <= from;
      return { origin: 'rollups', hasSegments, scope: { ...scope, from, to, stepMs } };
    }
  }
  const [rows] = await store.rows<Extent>(readQuery('dashboard/extent-of-rows'), parametersOf(scope), { signal });
  if (rows!.total === 0) return undefined;
  const [from, to] = [new Date(rows!.first), new Date(Date.parse(rows!.last) + 1)];
  const stepMs = stepFor(to.getTime() - from.getTime(), Math.min(periodsInChart, Math.max(6, rows!.total / 400)));
  return { origin: 'rows', scope: { ...scope, from, to, stepMs } };
}

const [largeSpan, mostGivenUp] = [100_000, 0.05];

/** The last hour of the large span that a reading of the rollups would cut at its start; 1970 if it cuts none. */
export async function quickStartOf(store: Store, scope: Scope, signal?: AbortSignal): Promise<Date> {
  const parameters = { ...parametersOf({ ...scope, from: scope.from && up(scope.from, hourMs) }), fewest: largeSpan };
  const [span] = await store.rows<{ endMs: number }>(readQuery('dashboard/end-of-span'), parameters, { signal });
  return down(new Date(span!.endMs), hourMs);
}

/**
 * For a range whose start is only roughly meant. Intervals take a span that it cuts from raw rows, so it starts at
 * `quickStartOf` instead, if that leaves out little.
 */
export function withQuickStart(reading: Reading, from: Date): Reading {
  const { scope } = reading;
  const givenUp = (from.getTime() - scope.from.getTime()) / (scope.to.getTime() - scope.from.getTime());
  return givenUp > 0 && givenUp <= mostGivenUp ? { ...reading, scope: { ...scope, from } } : reading;
}

interface TrafficRows {
  histogram: { stage: number; arm: string; bin: number; handshakes: number };
  course: { start: string; arm: string; handshakes: number; p50_ms: number; p95_ms: number };
  outcomes: {
    arm: string;
    outcome: string;
    failure_reason: string | null;
    resumed: boolean | null;
    total: number;
    unused: number;
    uncounted: number;
  };
  failures: { start: string; arm: string; total: number; failed: number; unused: number | null };
}

function smallestSource({ origin, hasSegments, scope }: Reading): string {
  if (origin === 'rows') return origin;
  const { client_family, network, country, stepMs } = scope;
  const isByClient = Boolean(client_family || network);
  if (!isByClient && !country) return 'totals';
  // Over months, the days with all their segments are fewer rows than the hours with some.
  if (!hasSegments || (isByClient && country) || stepMs >= dayMs) return 'rollups';
  return country ? 'countries' : 'clients';
}

export function askTraffic<Name extends keyof TrafficRows>(
  store: Store,
  name: Name,
  reading: Reading,
  signal?: AbortSignal,
): Promise<Answer<TrafficRows[Name]>> {
  const { scope } = reading;
  const [firstDay, lastDay] = [up(scope.from, dayMs), down(scope.to, dayMs)];
  const hasDays = firstDay < lastDay && (!['course', 'failures'].includes(name) || scope.stepMs >= dayMs);
  const days = { days_from: sqlTime(hasDays ? firstDay : scope.to), days_to: sqlTime(hasDays ? lastDay : scope.to) };
  const selected = readQuery(`dashboard/from-${smallestSource(reading)}`).replace(/^/gm, '    ');
  const sql = `WITH selected AS (\n${selected}\n)\n${readQuery(`dashboard/${name}`)}`;
  return ask(store, sql, { ...parametersOf(scope), ...days }, signal);
}

export type FailuresRow = TrafficRows['failures'];
export type HistogramRow = TrafficRows['histogram'];
