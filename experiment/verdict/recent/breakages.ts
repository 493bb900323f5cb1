// Who has broken lately. Over all the stages such clients may be too small a share to be listed.
import { controlArm } from '../../../model/record.ts';
import { readSql } from '../../../model/sql.ts';
import type { QueryOptions, Store } from '../../../model/store.ts';
import type { Affected, Breakage, RecentFinding } from '../../../model/verdict.ts';
import { withFamilies, withRescues } from '../naming.ts';
import type { RecentCheck } from './check.ts';

const sql = readSql(import.meta, 'breakages');
const nobody: Affected = { clients: 0, affected_clients: 0, connections: 0, affected_connections: 0 };

/** Whether the finding's arm shows harm. A fingerprint that stands out is then part of it, however small it is. */
const isConfirmed = ({ arm, symptom }: RecentFinding, { recent }: RecentCheck): boolean =>
  recent.findings.some((other) => other.kind === 'harm' && other.arm === arm && other.symptom === symptom);

/** `findings` are about fingerprints of one family, in one arm, with one symptom. */
async function breakageOf(
  store: Store,
  experiment: string,
  findings: readonly RecentFinding[],
  check: RecentCheck,
  options: QueryOptions,
): Promise<Breakage> {
  const { arm, symptom, since, value } = findings[0]!;
  const fingerprints = findings.map((finding) => finding.value!);
  const fromMs = Math.max(check.fromMs, Date.parse(since));
  const parameters = { experiment, symptom, fingerprints, fromMs, stages: check.stages };
  const rows = await store.rows<Affected & { arm: string; reason: string }>(sql, parameters, options);
  const affectedIn = (name: string): Affected => {
    const row = rows.find((own) => own.arm === name) ?? nobody;
    const { clients, affected_clients, connections, affected_connections } = row;
    return { clients, affected_clients, connections, affected_connections };
  };
  const family = check.families.get(value!) || null;
  const breakage: Breakage = {
    arm,
    symptom,
    client_family: family,
    seen_as: family ? [family] : [],
    fingerprints,
    failure_reason: rows.find((own) => own.arm === arm)?.reason || null,
    confirmed: findings.some((finding) => isConfirmed(finding, check)),
    since: new Date(fromMs).toISOString(),
    control: affectedIn(controlArm),
    treatment: affectedIn(arm),
  };
  const [counted] = await withRescues(store, { experiment, stages: check.stages, fromMs }, [breakage], options);
  return withFamilies(store, counted!, check.newestMs);
}

/** Adds to `listed`, which is from all the stages, the fingerprints that only the change detector has found. */
export async function withRecentBreakages(
  store: Store,
  experiment: string,
  listed: readonly Breakage[],
  check: RecentCheck,
  options: QueryOptions,
): Promise<Breakage[]> {
  const isAbout = (breakage: Breakage, { arm, symptom, value }: RecentFinding): boolean =>
    breakage.arm === arm && breakage.symptom === symptom && breakage.fingerprints.includes(value!);
  const news = check.recent.findings.filter(
    (finding) =>
      finding.dimension === 'fingerprint' &&
      !listed.some((one) => isAbout(one, finding) && (one.confirmed || !isConfirmed(finding, check))),
  );
  const all = listed.filter((one) => one.confirmed || !news.some((finding) => isAbout(one, finding)));
  const keyOf = ({ arm, symptom, value }: RecentFinding): string =>
    [arm, symptom, check.families.get(value!) || value].join('\n');
  for (const findings of Map.groupBy(news, keyOf).values()) {
    all.push(await breakageOf(store, experiment, findings, check, options));
  }
  return all.sort((a, b) => +b.confirmed - +a.confirmed || b.treatment.affected_clients - a.treatment.affected_clients);
}
