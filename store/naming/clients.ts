// Fills the tables from which `handshakes` names each connection's client. Every step can be repeated safely.
import { setImmediate as yieldToOthers } from 'node:timers/promises';
import type { QueryOptions, Store } from '../../model/store.ts';
import { timeWithin } from '../../model/time.ts';
import { clientTypeOf } from './user-agent.ts';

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
/** Counting clients is the dearer step, so with this many rows in the overlap it rests between rounds. */
const busyRecords = 5000;
const batchSize = 20_000;

const inMinutes = `${timeWithin('arrayMin({minutes:Array(UInt32)})', 'arrayMax({minutes:Array(UInt32)}) + 60')}
  AND toStartOfMinute(time) IN (SELECT toDateTime(arrayJoin({minutes:Array(UInt32)})))`;

/**
 * Once it returns, `handshakes` names the client of every row that had arrived when it was called. On a busy store,
 * what the fingerprints stand for may be up to `busyRestMs` old.
 */
export async function nameClients(store: Store, signal?: AbortSignal, busyRestMs = overlapMs): Promise<void> {
  const options = { signal };
  const forAgents = await pendingDays(store, 'user_agents', options);
  for (const day of forAgents) await parseUserAgents(store, day, options);
  await markDone(store, 'user_agents', forAgents);

  const forJa4 = await pendingDays(store, 'ja4', options);
  const [first] = forJa4;
  if (!first) return;
  const isBusy = forJa4.some(({ records, unread }) => records - unread > busyRecords);
  const isIdle = forJa4.every(({ unread }) => unread === 0);
  if (first.now_ms - first.done_ms < (isIdle ? overlapMs : isBusy ? busyRestMs : 0)) return;
  for (const day of forJa4) await learnJa4(store, day, options);
  // Rows that arrived since the first step began may have had no name to count under.
  await markDone(store, 'ja4', forAgents.length > 0 ? forAgents : forJa4);
}

function pendingDays(store: Store, step: string, options: QueryOptions): Promise<Day[]> {
  return store.rows<Day>(
    `WITH assumeNotNull((SELECT max(arrived) FROM client_progress WHERE step = {step:String})) AS done
     SELECT groupUniqArray(toUInt32(minute)) AS minutes, toUInt32(toStartOfDay(minute)) + 86400 AS day_end,
       sum(arrivals.records) AS records, sumIf(arrivals.records, arrived > done) AS unread,
       toUnixTimestamp64Milli(now64(3)) AS now_ms, toUnixTimestamp64Milli(done) AS done_ms
     FROM arrivals WHERE arrived > done - toIntervalMillisecond({overlapMs:UInt32})
     GROUP BY day_end ORDER BY day_end`,
    { step, overlapMs },
    options,
  );
}

async function markDone(store: Store, step: string, [day]: readonly Day[]): Promise<void> {
  if (day) await store.insert('client_progress', [{ step, arrived: new Date(day.now_ms).toISOString() }]);
}

async function parseUserAgents(store: Store, { minutes, day_end }: Day, options: QueryOptions): Promise<void> {
  for (;;) {
    // The store computes the hash: a string that is not valid UTF-8 does not come through JSON unchanged.
    const fresh = await store.rows<{ text: string; hash: string }>(
      `SELECT user_agent AS text, toString(cityHash64(user_agent)) AS hash
       FROM (SELECT DISTINCT user_agent FROM connections WHERE ${inMinutes})
       WHERE user_agent IS NOT NULL
         AND cityHash64(user_agent) GLOBAL NOT IN (SELECT hash FROM user_agents WHERE seen_until >= {day_end:UInt32})
       LIMIT {batchSize:UInt32}`,
      { minutes, day_end, batchSize },
      options,
    );
    const [first_seen, seen_until] = [Math.min(...minutes), day_end];
    const rows = [];
    for (const { text, hash } of fresh) {
      const type = clientTypeOf(text);
      const client = [type?.family, type?.version, type?.os, type?.device].join('\t');
      // This process also follows the rollout and answers `status`.
      if (rows.push({ hash, client, first_seen, seen_until }) % 200 === 0) await yieldToOthers();
    }
    if (rows.length > 0) await store.insert('user_agents', rows);
    if (rows.length < batchSize) return;
  }
}

async function learnJa4(store: Store, { minutes, day_end }: Day, options: QueryOptions): Promise<void> {
  await store.run(
    `INSERT INTO ja4_evidence
     SELECT assumeNotNull(ja4), source, assumeNotNull(client_family), ifNull(device, ''), {day_end:UInt32},
       uniqCombinedState(12)(client_id)
     FROM named_connections
     WHERE ${inMinutes} AND had_request AND ja4 IS NOT NULL AND client_family IS NOT NULL
     GROUP BY ja4, source, client_family, device`,
    { minutes, day_end },
    options,
  );
  await store.run(
    `INSERT INTO ja4_clients
     WITH
       sumMap(map(family, clients)) AS families,
       sumMap(map(device, clients)) AS devices,
       sum(clients) AS total,
       mapKeys(mapFilter((name, n) -> n >= {agreement:Float64} * total, families))[1] AS agreed_family,
       mapKeys(mapFilter((name, n) -> n >= {agreement:Float64} * total, devices))[1] AS agreed_device
     SELECT ja4, source, if(agreed_family = '' AND agreed_device = '', '', concat(agreed_family, '\\t', agreed_device)),
       total, now64(6)
     FROM (
       SELECT ja4, source, family, device, uniqCombinedMerge(12)(ja4_evidence.clients) AS clients FROM ja4_evidence
       WHERE ja4 GLOBAL IN (SELECT DISTINCT assumeNotNull(ja4) FROM connections WHERE ${inMinutes})
       GROUP BY ja4, source, family, device
     )
     GROUP BY ja4, source`,
    { minutes, agreement },
    options,
  );
}
