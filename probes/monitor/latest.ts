// The latest result of each series in the store, for the Monitor page and the web app's metrics.
import type { MonitorConfig } from '../../model/config/monitor.ts';
import { readSql } from '../../model/sql.ts';
import type { QueryOptions, Store } from '../../model/store.ts';
import type { CheckRecord } from '../delivery/check-record.ts';
import { type Arrival, estimatePeriodMs, judgeArrivals, runCurrentMs, type Series } from './series.ts';

export interface Moment extends QueryOptions {
  /** The time to judge by. Rows are read from `lookBackMs` before it, and up to `toMs`. */
  readonly atMs: number;
  readonly lookBackMs: number;
  readonly toMs: number;
}

/** How far ahead an agent's clock may be. Rows from further in the future are ignored. */
export const clockSlackMs = 300_000;
/** Agents choose their own labels, so there can be any number of series. The most recent are read. */
const mostSeries = 10_000;

interface StoredSeries {
  readonly region: string | null;
  readonly agent: string | null;
  readonly is_run: boolean;
  readonly first_ms: number;
  readonly last_ms: number;
  readonly period_s: number | null;
  /** How many single runs have failed, or for checks have been made, in the last 15 minutes. */
  readonly recent_runs: number;
}

type JourneyLabels = Record<'target' | 'journey' | 'browser' | 'network' | 'device' | 'arm', string | null>;

interface JourneyRow extends StoredSeries, Readonly<JourneyLabels> {
  readonly latest_ms: number[];
  readonly failed_in_a_row: number;
  /** Of the latest visit. */
  readonly error: string | null;
  readonly step: string | null;
}

export type LatestJourney = JourneyRow & Series & { readonly arrival: Arrival; readonly isFailing: boolean };
export type LatestCheck = CheckRecord & StoredSeries & Series & { readonly arrival: Arrival };

function read<Row>(store: Store, name: string, { atMs, lookBackMs, toMs, signal }: Moment): Promise<Row[]> {
  const range = { fromMs: Math.max(0, atMs - lookBackMs), toMs, recentMs: atMs - runCurrentMs, most: mostSeries };
  return store.rows<Row>(readSql(import.meta, `sql/${name}`), range, { signal });
}

function seriesOf(row: StoredSeries, place: unknown[], subject: string | null, timesMs: number[] = []): Series {
  const { region, agent, is_run, first_ms, last_ms, period_s } = row;
  const periodMs = period_s === null ? estimatePeriodMs(timesMs) : period_s * 1000;
  const times = { firstMs: first_ms, lastMs: last_ms, periodMs };
  return { region, agent, isRun: is_run, place: JSON.stringify(place), subject, ...times };
}

export async function latestJourneys(store: Store, { regions }: MonitorConfig, when: Moment): Promise<LatestJourney[]> {
  const series = (await read<JourneyRow>(store, 'journeys', when)).map((row) => ({
    ...row,
    ...seriesOf(row, [row.target, row.browser, row.network, row.device, row.arm], row.journey, row.latest_ms),
  }));
  return judgeArrivals(series, when.atMs, regions).map((one) => {
    // An overdue failure still counts for a while: a site that hangs slows its agent down, which must not end the
    // alert.
    const isRecent = one.arrival === 'current' || (one.arrival === 'silent' && when.atMs - one.lastMs <= runCurrentMs);
    return { ...one, isFailing: one.failed_in_a_row > 0 && isRecent };
  });
}

export async function latestChecks(store: Store, { regions }: MonitorConfig, when: Moment): Promise<LatestCheck[]> {
  const series = (await read<CheckRecord & StoredSeries>(store, 'checks', when)).map((row) => ({
    ...seriesOf(row, [row.target, row.arm, row.address, row.key], row.key),
    ...row,
  }));
  return judgeArrivals(series, when.atMs, regions);
}
