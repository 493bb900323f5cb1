// Fills the tables from which `handshakes` names each connection's client. Every step can be repeated safely.
import { setImmediate as yieldToOthers } from 'node:timers/promises';
import type { PartialConfig } from '../../model/config/index.ts';
import { readSql } from '../../model/sql.ts';
import { oneThread, type QueryOptions, type Store } from '../../model/store.ts';
import { timeWithin } from '../../model/time.ts';
import type { Job } from '../job.ts';
import { noticeBalancers } from './balancers.ts';
import { clientTypeOf, rulesEdition } from './user-agent.ts';

/** Minutes of one day that received rows, in seconds since 1970. */
interface Day {
  readonly minutes: number[];
  readonly day_end: number;
  readonly records: number;
  readonly unread: number;
  readonly now_ms: number;
  readonly done_ms: number;
}

/** A JA4 names a family, or a device, once this share of its clients agree. A few always lie about theirs. */
const agreement = 0.95;
/** `arrivals` is stamped before its rows are visible, so each round reads this far back again. */
const overlapMs = 15_000;
/**
 * A store is busy if the overlap holds more rows than this. It then counts each JA4's clients less often, as that is
 * costly.
 */
const busyRecords = 5000;
const batchSize = 20_000;

const inMinutes = `${timeWithin('arrayMin({minutes:Array(UInt32)})', 'arrayMax({minutes:Array(UInt32)}) + 60')}
  AND toStartOfMinute(time) IN (SELECT toDateTime(arrayJoin({minutes:Array(UInt32)})))`;
const statement = (name: string): string => readSql(import.meta, name).replaceAll('$IN_MINUTES', inMinutes);

/**
 * Names the client of every row that had arrived when it was called. On a busy store, the family and device of each JA4
 * may be up to `busyRestMs` old.
 */
export async function nameClients(store: Store, signal?: AbortSignal, busyRestMs = overlapMs): Promise<void> {
  const options = { signal };
  const forAgents = await pendingDays(store, 'user_agents', options);
  for (const day of forAgents) await parseUserAgents(store, day, options);
  await noticeBalancers(
    store,
    forAgents.map(({ day_end }) => day_end - 86_400),
    options,
  );
  await markDone(store, 'user_agents', forAgents);

  const forJa4 = await pendingDays(store, 'ja4', options);
  const [first] = forJa4;
  if (!first) return;
  const isBusy = forJa4.some(({ records, unread }) => records - unread > busyRecords);
  const isIdle = forJa4.every(({ unread }) => unread === 0);
  if (first.now_ms - first.done_ms < (isIdle ? overlapMs : isBusy ? busyRestMs : 0)) return;
  for (const day of forJa4) await learnJa4(store, day, options);
  // Progress goes only as far as the User-Agents were named: later rows had no family to be counted under.
  await markDone(store, 'ja4', forAgents.length > 0 ? forAgents : forJa4);
}

/** Gives each new User-Agent its family, version and device. */
export const namingJob = ({ collector }: PartialConfig): Job => ({
  name: 'clients',
  restMs: () => 3 * collector.batch_interval,
  // The pause on a busy store can be long, since whatever builds a rollup first names the clients itself.
  round: (store, stopping) => nameClients(store, stopping, 90_000),
});

function pendingDays(store: Store, step: string, options: QueryOptions): Promise<Day[]> {
  return store.rows<Day>(statement('pending-days'), { step, overlapMs }, { ...options, settings: oneThread });
}

async function markDone(store: Store, step: string, [day]: readonly Day[]): Promise<void> {
  if (day) await store.insert('client_progress', [{ step, arrived: new Date(day.now_ms).toISOString() }]);
}

async function parseUserAgents(store: Store, { minutes, day_end }: Day, options: QueryOptions): Promise<void> {
  for (;;) {
    const fresh = await store.rows<{ text: string; hash: string }>(
      statement('new-user-agents'),
      { minutes, day_end, batchSize, rulesEdition },
      options,
    );
    const [first_seen, seen_until] = [Math.min(...minutes), day_end];
    const rows = [];
    for (const { text, hash } of fresh) {
      const type = clientTypeOf(text);
      const client = [type?.family, type?.version, type?.os, type?.device].join('\t');
      // Yields now and then, since this process also builds the rollups and answers `status`.
      if (rows.push({ hash, client, first_seen, seen_until, rules: rulesEdition }) % 50 === 0) await yieldToOthers();
    }
    if (rows.length > 0) await store.insert('user_agents', rows);
    if (rows.length < batchSize) return;
  }
}

async function learnJa4(store: Store, { minutes, day_end }: Day, options: QueryOptions): Promise<void> {
  await store.run(statement('ja4-evidence'), { minutes, day_end }, options);
  await store.run(statement('ja4-clients'), { minutes, agreement }, options);
}
