// What the store knows about clients that break, beyond their cells.
import { readSql } from '../../model/sql.ts';
import { controlArm } from '../../model/record.ts';
import type { QueryOptions, Store } from '../../model/store.ts';
import type { Affected, Breakage } from '../../model/verdict.ts';
import { countClients } from '../../queries/comparison/distinct.ts';
import type { Evidence } from '../../queries/comparison/evidence.ts';
import type { SpanView } from '../../queries/rollups/view.ts';

/** How far back User-Agents are read for a fingerprint that has no name yet. A rollback can come before it gets one. */
const recentMs = 600_000;
const [agentsSql, rescuedSql] = [readSql(import.meta, 'user-agents'), readSql(import.meta, 'rescued')];

async function familiesOf(store: Store, { fingerprints, confirmed }: Breakage, newestMs: number): Promise<string[]> {
  const named = await store.rows<{ family: string }>(
    `SELECT family FROM ja4_evidence WHERE ja4 IN {fingerprints:Array(String)} AND source = 'visitor' AND family != ''
     GROUP BY family ORDER BY uniqCombinedMerge(12)(clients) DESC, family LIMIT 3`,
    { fingerprints },
  );
  if (named.length > 0 || !confirmed) return named.map(({ family }) => family);
  const agents = await store.rows<{ user_agent: string }>(agentsSql, { fingerprints, newestMs, recentMs });
  // Loaded only here, since the guard and the web app otherwise do without the naming libraries.
  const { clientTypeOf } = await import('../../store/naming/user-agent.ts');
  return [...new Set(agents.flatMap(({ user_agent }) => clientTypeOf(user_agent)?.family ?? []))].slice(0, 3);
}

/** Says which families have sent requests with these fingerprints. `newestMs` is the time of the newest evidence. */
export async function withFamilies(store: Store, breakage: Breakage, newestMs: number): Promise<Breakage> {
  const families = await familiesOf(store, breakage, newestMs);
  return {
    ...breakage,
    client_family: breakage.client_family ?? (families.length === 1 ? families[0]! : null),
    seen_as: families.length > 0 ? families : breakage.seen_as,
  };
}

/** Counts each client once, though it has two fingerprints or came in several stages, and says who shares those. */
export async function completeBreakage(
  store: Store,
  evidence: Evidence,
  { live }: SpanView,
  breakage: Breakage,
  options: QueryOptions,
): Promise<Breakage> {
  const [{ experiment }, stages] = [evidence, evidence.stages.map(({ stage }) => stage)];
  const counted = await countClients(store, { experiment, stages, live, fingerprints: breakage.fingerprints }, options);
  const distinct = (arm: string, counts: Affected): Affected => {
    const row = counted(arm);
    const clients = Math.min(counts.clients, row?.clients ?? Infinity);
    return {
      ...counts,
      clients,
      affected_clients: Math.min(clients, counts.affected_clients, row?.[breakage.symptom] ?? Infinity),
    };
  };
  return {
    ...(await withFamilies(store, breakage, Math.max(...evidence.stages.map(({ toMs }) => toMs)))),
    control: distinct(controlArm, breakage.control),
    treatment: distinct(breakage.arm, breakage.treatment),
  };
}

/** Says how many of each breakage's clients got in on a second chance, in `stages`, since `fromMs`. */
export async function withRescues(
  store: Store,
  scope: { readonly experiment: string; readonly stages: readonly number[]; readonly fromMs: number },
  breakages: readonly Breakage[],
  options: QueryOptions,
): Promise<Breakage[]> {
  if (breakages.length === 0) return [];
  const groups = breakages.map(({ fingerprints }) => fingerprints);
  const rows = await store.rows<{ place: number; arm: string; clients: number }>(
    rescuedSql,
    { ...scope, groups },
    options,
  );
  return breakages.map((breakage, at) => {
    const clients = rows.find(({ place, arm }) => place === at + 1 && arm === breakage.arm)?.clients ?? 0;
    return { ...breakage, rescued_clients: Math.min(clients, breakage.treatment.affected_clients) };
  });
}
