// What the store knows about clients that break, beyond their cells.
import { readSql } from '../../model/sql.ts';
import { controlArm } from '../../model/record.ts';
import type { Store } from '../../model/store.ts';
import type { Affected, Breakage } from '../../model/verdict.ts';
import { type Evidence } from '../../queries/comparison/evidence.ts';

/** Fingerprints are named some seconds after their rows arrive, and a rollback can come sooner. */
const recentSeconds = 600;

async function familiesOf(
  store: Store,
  { stages }: Evidence,
  { fingerprints, confirmed }: Breakage,
): Promise<string[]> {
  let rows = await store.rows<{ family: string }>(
    `SELECT family FROM ja4_evidence WHERE ja4 IN {fingerprints:Array(String)} AND source = 'visitor' AND family != ''
     GROUP BY family ORDER BY uniqCombinedMerge(12)(clients) DESC, family LIMIT 3`,
    { fingerprints },
  );
  if (rows.length === 0 && confirmed) {
    rows = await store.rows(
      `SELECT client_family AS family FROM named_connections
       WHERE time >= toDateTime({from:UInt32}) AND time <= toDateTime({from:UInt32} + ${recentSeconds + 1})
         AND ja4 IN {fingerprints:Array(String)} AND source = 'visitor' AND had_request AND family IS NOT NULL
       GROUP BY family ORDER BY uniq(client_id) DESC, family LIMIT 3`,
      { fingerprints, from: Math.floor(Math.max(...stages.map(({ toMs }) => toMs)) / 1000) - recentSeconds },
    );
  }
  return rows.map(({ family }) => family);
}

/** Counts each client once, though it has two fingerprints or came in several stages, and says who shares those. */
export async function completeBreakage(store: Store, evidence: Evidence, breakage: Breakage): Promise<Breakage> {
  const rows = await store.rows<{ arm: string; seen: number; affected: number }>(
    readSql(import.meta, 'distinct-clients'),
    {
      experiment: evidence.experiment,
      symptom: breakage.symptom,
      fingerprints: breakage.fingerprints,
      stages: evidence.stages.map(({ stage }) => stage),
    },
  );
  const distinct = (arm: string, counts: Affected): Affected => {
    const row = rows.find((own) => own.arm === arm);
    const clients = Math.min(counts.clients, row?.seen ?? Infinity);
    return {
      ...counts,
      clients,
      affected_clients: Math.min(clients, counts.affected_clients, row?.affected ?? Infinity),
    };
  };
  const families = await familiesOf(store, evidence, breakage);
  return {
    ...breakage,
    client_family: breakage.client_family ?? (families.length === 1 ? families[0]! : null),
    seen_as: families.length > 0 ? families : breakage.seen_as,
    control: distinct(controlArm, breakage.control),
    treatment: distinct(breakage.arm, breakage.treatment),
  };
}
