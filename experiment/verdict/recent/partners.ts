// Busy addresses that were served and are now locked out, such as a partner's servers. Every rate counts an address as
// one client, so none would show them. Their own long record of success is what they are held against.
import { controlArm } from '../../../model/record.ts';
import { readSql } from '../../../model/sql.ts';
import type { QueryOptions, Store } from '../../../model/store.ts';
import type { RecentFinding } from '../../../model/verdict.ts';
import { fewestHurt } from '../../../queries/comparison/failures.ts';
import { extentOf, type SampleRange } from './sample.ts';

const refusedSql = readSql(import.meta, 'refused');
const [lockedOutSql, regularsSql] = [readSql(import.meta, 'locked-out'), readSql(import.meta, 'regulars')];

/** Failures in a row, and requests before them. A scanner has the first, and lacks the second. */
const fewest = { failures: 20, requests: 100 };
/** With a fingerprint that so many other addresses have, it takes ten times as many of both. */
const commonFrom = 20;
/** One that has stopped trying, or has been excluded, is dropped after this long. */
const forgetAfterMs = 900_000;
/** The requests are sought among this many times the records of the look. */
const pastLooks = 20;

interface LockedOut {
  readonly client: string;
  readonly arm: string;
  readonly fingerprint: string;
  readonly failures: number;
  readonly sinceMs: number;
  readonly others: number;
}

interface Regular {
  readonly client: string;
  readonly requests: number;
  readonly fingerprints: readonly string[];
}

/** An office's address is busy too, and at night all that is left of it may be one old or misconfigured device. */
function isPartner({ fingerprint, failures, others }: LockedOut, record: Regular | undefined): boolean {
  const times = others < commonFrom ? 1 : 10;
  const wasServed = !!record && record.fingerprints.includes(fingerprint) && record.requests >= times * fewest.requests;
  return wasServed && failures >= times * fewest.failures;
}

/** `look` is the stages and the times that the change detector has read. */
export async function findPartners(
  store: Store,
  range: SampleRange,
  look: { readonly stages: readonly number[]; readonly fromMs: number; readonly newestMs: number },
  options: QueryOptions,
): Promise<RecentFinding[]> {
  const [{ experiment }, { stages, fromMs, newestMs }] = [range, look];
  const lately = { experiment, stages, fromMs, stillMs: newestMs - forgetAfterMs, fewest: fewest.failures };
  if ((await store.rows(refusedSql, lately, options)).length === 0) return [];
  const failing = await store.rows<LockedOut>(lockedOutSql, lately, options);
  if (failing.every(({ arm }) => arm === controlArm)) return [];

  const { recentMs } = await extentOf(store, { ...range, most: pastLooks * range.most }, options);
  const past = { experiment, fromMs: recentMs, clients: failing.map(({ client }) => client) };
  const records = new Map((await store.rows<Regular>(regularsSql, past, options)).map((row) => [row.client, row]));
  const partners = failing.filter((address) => isPartner(address, records.get(address.client)));
  // If its addresses in control fail too, the partner has a fault of its own.
  const excused = new Set(partners.filter(({ arm }) => arm === controlArm).map(({ fingerprint }) => fingerprint));
  const hurt = partners.filter(({ fingerprint }) => !excused.has(fingerprint));
  return [...Map.groupBy(hurt, ({ arm, fingerprint }) => `${arm} ${fingerprint}`).values()].map((own) => ({
    kind: own.length >= fewestHurt && own.length > own[0]!.others ? 'harm' : 'suspected',
    arm: own[0]!.arm,
    symptom: 'failed_handshakes',
    dimension: own[0]!.fingerprint ? 'fingerprint' : 'overall',
    value: own[0]!.fingerprint || null,
    against: 'themselves',
    since: new Date(Math.min(...own.map(({ sinceMs }) => sinceMs))).toISOString(),
    clients: own.length,
    affected_clients: own.length,
    expected_percent: 0,
  }));
}
