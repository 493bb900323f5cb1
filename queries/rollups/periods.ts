// Keeps rollups by hour or by day in step with the raw rows.
import type { Store } from '../../model/store.ts';
import { type Built, type Delivered, isDue, isWorthWaiting, type RefreshOptions, storeTimeMs } from './pacing.ts';

export interface PeriodRollup {
  readonly table: string;
  readonly period: 'hour' | 'day';
  /** Inserts the rows from `{from:UInt32}` up to `{to:UInt32}`, marked `{build:UInt64}`. Readers take the highest. */
  readonly sql: string;
}

const seconds = { hour: 3600, day: 86_400 };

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
    `SELECT rollup, toUInt32(period) AS start, records, build, took_ms FROM rollup_builds
     WHERE period >= toDateTime({since:UInt32}) ORDER BY build DESC LIMIT 1 BY rollup, period`,
    { since },
  );
  const buildOf = new Map<string, Built>(builds.map((built) => [`${built.rollup} ${built.start}`, built]));
  let prepared: Promise<unknown> | undefined;

  function isOutdated(delivered: Delivered, built: Built, from: number, ends: number, readsRawRows: boolean): boolean {
    if (!readsRawRows) return delivered.records !== built.records || delivered.arrivedMs > built.build;
    if (from < horizon || (paced && isWorthWaiting(delivered, built, startedMs))) return false;
    return isDue(delivered, built, startedMs, paced, ends > startedMs / 1000 - 60);
  }

  // The newest day first: after an outage, that is the one that people are looking at.
  for (const day of Map.groupBy(hours, ({ hour }) => Math.floor(hour / seconds.day)).values()) {
    // Each rollup is measured against what the one before it holds, which may be resting.
    let source = day;
    for (const { table, period, sql } of rollups) {
      const length = seconds[period];
      const held: typeof day = [];
      for (const [from, own] of Map.groupBy(source, ({ hour }) => hour - (hour % length))) {
        const records = own.reduce((sum, hour) => sum + hour.records, 0);
        const delivered = { records, arrivedMs: Math.max(...own.map(({ arrivedMs }) => arrivedMs)) };
        let built = buildOf.get(`${table} ${from}`);
        if (!built || isOutdated(delivered, built, from, from + length, source === day)) {
          await (prepared ??= options.prepare());
          const [build, began] = [await storeTimeMs(store), performance.now()];
          await store.run(sql, { from, to: from + length, build }, { signal });
          built = { records, build, took_ms: Math.round(performance.now() - began) };
          await store.insert('rollup_builds', [{ rollup: table, period: from, ...built }]);
        }
        held.push({ hour: from, records: built.records, arrivedMs: built.build });
      }
      source = held;
    }
  }
}
