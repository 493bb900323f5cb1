// Runs the dashboard's statements: on the rows themselves while they are few, else on the rollups.
import { controlArm } from '../model/record.ts';
import type { Store } from '../model/store.ts';
import { type ComparedStages, stagesWithout } from './compared-stages.ts';
import { readQuery, type Values, withParts, withValues } from './named.ts';
import { dayMs, hourMs, parametersOf, type Scope, sqlTime, stepFor } from './scope.ts';

/** Rows, with a statement that gives them again in the SQL editor. */
export interface Answer<Row> {
  readonly rows: Row[];
  readonly sql: string;
}

/** Without `stages`, the rows of every stage count. */
export type Selection = Scope & { readonly stages?: ComparedStages };

export interface Reading {
  readonly origin: 'rows' | 'rollups';
  /** With the range that is really read, and a step that suits it. */
  readonly scope: Selection & { readonly from: Date; readonly to: Date };
}

/** The statement with its values written in, less the filters that select everything. */
export function statementToShow(sql: string, values: Values): string {
  const isIdle = (line: string): boolean => {
    const names = [...line.matchAll(/\{(\w+):/g)].map(([, name]) => values[name!]);
    return names.every((value) => typeof value !== 'number' && value?.length === 0);
  };
  const optional = /^ *AND (\(\{\w+:String\} = '' OR |NOT has\(.*stage\)$).*\n?/gm;
  return withValues(
    sql.replace(optional, (line) => (isIdle(line) ? '' : line)),
    values,
  );
}

export async function ask<Row>(store: Store, sql: string, values: Values, signal?: AbortSignal): Promise<Answer<Row>> {
  return { rows: await store.rows<Row>(sql, values, { signal }), sql: statementToShow(sql, values) };
}

function valuesOf({ stages = [], ...scope }: Selection): Values {
  return {
    ...parametersOf(scope),
    not_of_control: stagesWithout(stages, controlArm, scope.source),
    not_of_arm: stagesWithout(stages, scope.arm, scope.source),
  };
}

const mostRowsToScan = 1_000_000;
const periodsInChart = 60;
const down = (time: Date, unitMs: number): Date => new Date(Math.floor(time.getTime() / unitMs) * unitMs);
const up = (time: Date, unitMs: number): Date => new Date(Math.ceil(time.getTime() / unitMs) * unitMs);

/**
 * Chooses between raw rows and rollups for a range. Undefined if it has no connections. Rows before `rawSince` may have
 * expired.
 */
export async function planReading(
  store: Store,
  scope: Selection,
  rawSince: Date,
  signal?: AbortSignal,
): Promise<Reading | undefined> {
  type Extent = { total: number; first: string; last: string };
  const [hours] = await store.rows<Extent>(
    readQuery('dashboard/extent-of-rollups'),
    valuesOf({ ...scope, from: scope.from && down(scope.from, hourMs) }),
    { signal },
  );
  const { total, first, last } = hours!;
  if (total > 0) {
    const start = new Date(Math.max(Date.parse(first), scope.from?.getTime() ?? 0));
    const end = new Date(Math.min(Date.parse(last), scope.to?.getTime() ?? Infinity));
    // Only raw rows can give a part of an hour.
    const [from, to] = [start < rawSince ? up(start, hourMs) : start, end < rawSince ? down(end, hourMs) : end];
    const spanMs = to.getTime() - from.getTime();
    if ((total > mostRowsToScan && spanMs >= 3 * hourMs) || (start < rawSince && spanMs > 0)) {
      const stepMs = Math.max(hourMs, stepFor(spanMs, periodsInChart));
      return { origin: 'rollups', scope: { ...scope, from, to, stepMs } };
    }
  }
  const [rows] = await store.rows<Extent>(readQuery('dashboard/extent-of-rows'), valuesOf(scope), { signal });
  if (rows!.total === 0) return undefined;
  const [from, to] = [new Date(rows!.first), new Date(Date.parse(rows!.last) + 1)];
  const stepMs = stepFor(to.getTime() - from.getTime(), Math.min(periodsInChart, Math.max(6, rows!.total / 400)));
  return { origin: 'rows', scope: { ...scope, from, to, stepMs } };
}

const [largeSpan, mostGivenUp] = [100_000, 0.05];

/**
 * A start that spares a scan of raw rows: the last hour of the large span that `from` lies in, or 1970 if there is
 * none.
 */
export async function quickStartOf(store: Store, scope: Scope, signal?: AbortSignal): Promise<Date> {
  const parameters = { ...parametersOf({ ...scope, from: scope.from && up(scope.from, hourMs) }), fewest: largeSpan };
  const [span] = await store.rows<{ endMs: number }>(readQuery('dashboard/end-of-span'), parameters, { signal });
  return down(new Date(span!.endMs), hourMs);
}

/**
 * Moves a start that is only roughly meant, so that it costs no scan of raw rows: to a whole hour, or to `quickStartOf`
 * if that leaves out little.
 */
export function withRoughStart(reading: Reading, quickStart = new Date(0)): Reading {
  const { origin, scope } = reading;
  if (origin === 'rows') return reading;
  const hour = up(scope.from, hourMs);
  const givenUp = (quickStart.getTime() - hour.getTime()) / (scope.to.getTime() - hour.getTime());
  return { origin, scope: { ...scope, from: givenUp > 0 && givenUp <= mostGivenUp ? quickStart : hour } };
}

interface TrafficRows {
  histogram: {
    arm: string;
    handshakes: number;
    p50_ms: number;
    p95_ms: number;
    compared: boolean;
    /** Bin b holds the times from exp(b / 25) to exp((b + 1) / 25) microseconds. */
    first_bin: number;
    /** Of each bin from the first on. They add up to 1. */
    shares: number[];
  };
  course: { start: string; stage: number; arm: string; handshakes: number; p50_ms: number; p95_ms: number };
  outcomes: { outcome: string; arm: string; connections: number; percent: number; compared: boolean };
  failures: { start: string; stage: number; arm: string; total: number; failed: number; unused: number | null };
}

export type TrafficRow<Name extends keyof TrafficRows> = TrafficRows[Name];
type TimeRange = readonly [from: Date, to: Date];

/** The whole units within a range, and what is left at its ends. */
function cut([from, to]: TimeRange, unitMs: number): { whole: TimeRange[]; ends: TimeRange[] } {
  const [first, last] = [up(from, unitMs), down(to, unitMs)];
  if (first >= last) return { whole: [], ends: [[from, to]] };
  const ends: TimeRange[] = [
    [from, first],
    [last, to],
  ];
  return { whole: [[first, last]], ends: ends.filter(([start, end]) => start < end) };
}

/**
 * The subqueries for a range: whole days from the daily view, whole hours from the hourly one, the rest from raw rows.
 */
function sourcesOf({ origin, scope }: Reading, mayUseDays: boolean): string[] {
  const range: TimeRange = [scope.from, scope.to];
  const hours = origin === 'rollups' ? cut(range, hourMs) : { whole: [], ends: [range] };
  const days = mayUseDays && hours.whole[0] ? cut(hours.whole[0], dayMs) : { whole: [], ends: hours.whole };
  function source(name: string, view: string, column: string, ranges: readonly TimeRange[]): string[] {
    const time = (date: Date): string => `toDateTime64('${sqlTime(date)}', 3, 'UTC')`;
    const within = ranges.map(([from, to]) => `${column} >= ${time(from)} AND ${column} < ${time(to)}`);
    const parts = { view, range: `(${within.join('\n        OR ')})` };
    return ranges.length > 0 ? [withParts(readQuery(`dashboard/${name}`), parts)] : [];
  }
  return [
    ...source('from-rollups', 'handshakes_daily', 'period', days.whole),
    ...source('from-rollups', 'handshakes_hourly', 'period', days.ends),
    ...source('from-rows', 'handshakes', 'time', hours.ends),
  ];
}

const indented = (sql: string): string => sql.replace(/^/gm, '    ');

export function askTraffic<Name extends keyof TrafficRows>(
  store: Store,
  name: Name,
  reading: Reading,
  signal?: AbortSignal,
): Promise<Answer<TrafficRows[Name]>> {
  const isByPeriod = name === 'course' || name === 'failures';
  const selected = sourcesOf(reading, !isByPeriod || reading.scope.stepMs >= dayMs).join('\nUNION ALL\n');
  // The weighted statements begin with further WITH clauses.
  const rest = isByPeriod
    ? `\n${readQuery(`dashboard/${name}`)}`
    : `, ${withParts(readQuery(`dashboard/${name}`), { weighted: indented(readQuery('dashboard/weighted')) })}`;
  return ask(store, `WITH selected AS (\n${indented(selected)}\n)${rest}`, valuesOf(reading.scope), signal);
}
