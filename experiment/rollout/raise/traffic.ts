// What the visitors so far say against a raise: clients that would break, and a balancer that hides them all.
import { addressWindow, describeFewAddresses } from '../../../model/few-addresses.ts';
import { defaultArm } from '../../../model/split.ts';
import { readSql } from '../../../model/sql.ts';
import type { Store } from '../../../model/store.ts';
import { count, figure } from '../../verdict/words.ts';
import { readSiteScope } from '../site-scope.ts';
import { evidenceDeadlineMs, type RaiseContext, type RaiseObjection } from './objection.ts';

const recordsSql = readSql(import.meta, 'records');
const wouldBreakSql = readSql(import.meta, 'would-break');
const addressesSql = readSql(import.meta, 'addresses');

/** The check reads a week, as `rollout plan` does, or the shortest of these periods that has enough records. */
const periodsS = [60, 600, 3600, 21_600, 86_400];
const weekS = 604_800;
const enoughRecords = 200_000;
const mostNamed = 5;

type Ask = <Row>(sql: string, values: object) => Promise<Row[]>;

async function periodOf(ask: Ask): Promise<number> {
  for (const seconds of periodsS) {
    const [row] = await ask<{ records: number }>(recordsSql, { seconds, most: enoughRecords });
    if (row!.records >= enoughRecords) return seconds;
  }
  return weekS;
}

async function wouldBreak(ask: Ask, { config, say }: RaiseContext, arm: string): Promise<RaiseObjection[]> {
  // The edge judges each ClientHello against this one arm, as it was at the time.
  if (arm !== defaultArm(config)) return [];
  const rows = await ask<{ family: string; clients: number; breaking: number }>(wouldBreakSql, {});
  const kinds = rows.filter(({ breaking }) => breaking > 0);
  if (kinds.length === 0) return [];
  const clients = rows.reduce((sum, row) => sum + row.clients, 0);
  const breaking = kinds.reduce((sum, row) => sum + row.breaking, 0);
  const [percent, margin] = [(100 * breaking) / clients, config.verdict.margins.failed_handshakes];
  const named = kinds.slice(0, mostNamed).map((kind) => `${kind.family} (${count(kind.breaking)})`);
  const who = [...named, ...(kinds.length > mostNamed ? ['others'] : [])].join(', ');
  const finding = `By their ClientHellos, ${count(breaking)} of ${count(clients)} clients (${figure(percent)}%) would fail in ${arm}: ${who}.`;
  if (percent <= margin) {
    say(`${finding} That is within the margin of ${margin}%. See: firstflight rollout plan`);
    return [];
  }
  const remedy =
    'Give the arm what they need, or list their networks in experiment.exclude. See: firstflight rollout plan';
  const reason = `${finding} verdict.margins.failed_handshakes allows ${margin}%. ${remedy}`;
  return [{ id: `would_break ${arm}`, reason, forceable: true }];
}

async function fewAddresses(ask: Ask, { config }: RaiseContext): Promise<RaiseObjection[]> {
  const rows = await ask<{ edge: string; counts: number[] }>(addressesSql, { most: addressWindow });
  return rows.flatMap(({ edge, counts }) => {
    const finding = !config.verdict.retired_edges.includes(edge) && describeFewAddresses(counts);
    return finding ? { id: `few_addresses ${edge}`, reason: `On ${edge}, ${finding}`, forceable: true } : [];
  });
}

/** Throws if the store does not answer. */
export async function trafficObjections(context: RaiseContext, store: Store, arm: string): Promise<RaiseObjection[]> {
  const signal = AbortSignal.timeout(evidenceDeadlineMs);
  const seconds = await periodOf((sql, values) => store.rows(sql, { ...values }, { signal }));
  const shared = { seconds, ...(await readSiteScope(store, context.config, { arm, seconds }, { signal })) };
  const ask: Ask = (sql, values) => store.rows(sql, { ...shared, ...values }, { signal });
  return (await Promise.all([wouldBreak(ask, context, arm), fewAddresses(ask, context)])).flat();
}
