// Keeps rollups by hour or by day in step with the raw rows.
import type { Store } from '../../model/store.ts';
import { timeWithin } from '../../model/time.ts';
import {
  type Built,
  countRows,
  freshReplicas,
  type Delivered,
  isDue,
  isRecountDue,
  isWorthWaiting,
  type RefreshOptions,
  storeTimeMs,
} from './pacing.ts';

export interface PeriodRollup {
  readonly table: string;
  readonly period: 'hour' | 'day';
  /** Inserts the rows from `{from:UInt32}` up to `{to:UInt32}`, marked `{build:UInt64}`. Readers take the highest. */
  readonly sql: string;
}

const seconds = { hour: 3600, day: 86_400 };
const inPeriod = timeWithin('{from:UInt32}', '{to:UInt32}');
/** ClickHouse reads from a replica that is up to this far behind. */
const replicaLagMs = 300_000;

/** Rebuilds each period that has received rows. The first rollup reads raw rows, and each other the one before it. */
export async function refreshPeriods(
  store: Store,
  rollups: readonly PeriodRollup[],
  options: RefreshOptions,
): Promise<void> {
  const { signal, paced, rawRetentionMs } = options;
  const startedMs = await storeTimeMs(store);
  const horizon = (startedMs - rawRetentionMs) / 1000;
  const since = Math.max(0, Math.floor(horizon / seconds.day) * seconds.day);
  const hours = await store.rows<Delivered & { hour: number }>(
    `SELECT intDiv(toUInt32(minute), 3600) * 3600 AS hour, sum(records) AS records,
       toUnixTimestamp64Milli(max(arrived)) AS arrivedMs
     FROM rollup_minutes WHERE minute >= toDateTime({since:UInt32}) GROUP BY hour ORDER BY hour DESC`,
    { since },
  );
  const builds = await store.rows<Built & { rollup: string; start: number }>(
    `SELECT rollup, toUInt32(period) AS start, records, build, took_ms, found, checked FROM rollup_builds
     WHERE period >= toDateTime({since:UInt32}) ORDER BY build DESC, checked DESC LIMIT 1 BY rollup, period`,
    { since },
  );
  const buildOf = new Map<string, Built>(builds.map((built) => [`${built.rollup} ${built.start}`, built]));
  let prepared: Promise<unknown> | undefined;

  function isOutdated(delivered: Delivered, built: Built, from: number, ends: number, readsRawRows: boolean): boolean {
    if (!readsRawRows) {
      // It is built once more when what it reads is sure to have reached every replica.
      const settledMs = delivered.arrivedMs + replicaLagMs;
      const mayBeShort = built.build < settledMs && startedMs >= settledMs;
      return delivered.records !== built.records || delivered.arrivedMs > built.build || mayBeShort;
    }
    if (from < horizon || (paced && isWorthWaiting(delivered, built, startedMs))) return false;
    return isDue(delivered, built, startedMs, paced, ends > startedMs / 1000 - 60);
  }

  /** Whether rows have become readable that the build did not find. */
  async function wasShort(rollup: string, built: Built, from: number, to: number): Promise<boolean> {
    if (from < horizon || !isRecountDue(built, startedMs)) return false;
    if ((await countRows(store, inPeriod, { from, to }, signal)) !== built.found) return true;
    const { records, build, took_ms, found } = built;
    await store.insert('rollup_builds', [{ rollup, period: from, records, build, took_ms, found, checked: startedMs }]);
    return false;
  }

  // The newest day first: after an outage, that is the one that people are looking at.
  for (const day of Map.groupBy(hours, ({ hour }) => Math.floor(hour / seconds.day)).values()) {
    // Each rollup is compared with the last build of the one before it, which may itself be waiting.
    let source = day;
    for (const { table, period, sql } of rollups) {
      const length = seconds[period];
      const held: typeof day = [];
      for (const [from, own] of Map.groupBy(source, ({ hour }) => hour - (hour % length))) {
        const records = own.reduce((sum, hour) => sum + hour.records, 0);
        const delivered = { records, arrivedMs: Math.max(...own.map(({ arrivedMs }) => arrivedMs)) };
        let built = buildOf.get(`${table} ${from}`);
        const [to, readsRawRows] = [from + length, source === day];
        if (
          !built ||
          isOutdated(delivered, built, from, to, readsRawRows) ||
          (await wasShort(table, built, from, to))
        ) {
          await options.giveWay?.();
          await (prepared ??= options.prepare());
          const [build, began] = [await storeTimeMs(store), performance.now()];
          const found = readsRawRows ? await countRows(store, inPeriod, { from, to }, signal) : records;
          await store.run(sql, { from, to, build }, { signal, settings: freshReplicas });
          built = { records, build, took_ms: Math.round(performance.now() - began), found, checked: build };
          await store.insert('rollup_builds', [{ rollup: table, period: from, ...built }]);
        }
        held.push({ hour: from, records: built.records, arrivedMs: built.build });
      }
      source = held;
    }
  }
}
