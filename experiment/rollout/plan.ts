// `rollout plan`: who would break, by the ClientHellos seen so far, and how long each stage would take.
import { formatTable } from '../../infra/table.ts';
import type { ArmDifference } from '../../model/arm-difference.ts';
import type { Config } from '../../model/config/index.ts';
import type { PaceName } from '../../model/config/rollout.ts';
import type { Pace } from '../../model/pace.ts';
import { controlArm, type EcdsaOutlook } from '../../model/record.ts';
import { treatmentArms } from '../../model/split.ts';
import { readSql } from '../../model/sql.ts';
import type { Store } from '../../model/store.ts';
import { printable } from '../../model/text.ts';
import type { Breakage } from '../../model/verdict.ts';
import { computeVerdict } from '../verdict/compute.ts';
import { comparePaces } from '../verdict/pace.ts';
import { age, breakageSentence, count } from '../verdict/words.ts';
import { readSiteScope } from './site-scope.ts';

type Outlook = EcdsaOutlook | 'unknown';

/** Clients of one family and fingerprint. */
export interface PlannedClients {
  readonly outlook: Outlook;
  readonly client_family: string | null;
  readonly ja4: string | null;
  readonly clients: number;
  /** Those of them that sent a request. A scanner sends none. */
  readonly with_request: number;
}

export interface RolloutPlan extends Pick<Pace, 'clients_per_day' | 'forecast'> {
  readonly experiment: string;
  readonly arm: string;
  readonly from: string;
  readonly clients: number;
  /** Clients by outlook. An address whose ClientHellos differ counts under each. */
  readonly outlook: Readonly<Record<Outlook, number>>;
  /** The largest kinds that fail in the arm, and the largest that get RSA safely. */
  readonly would_break: readonly PlannedClients[];
  readonly keep_rsa: readonly PlannedClients[];
  /** Those that the verdict has already seen to break in the arm. */
  readonly seen_to_break: readonly Breakage[];
  /** The arm has control's certificates, so who gets which of them is beside the point. */
  readonly same_certificates: boolean;
  readonly cannot_tell: string;
  readonly pace: PaceName;
  readonly difference?: ArmDifference;
}

const outlookTitles: Readonly<Record<Outlook, string>> = {
  ecdsa: 'get ECDSA',
  rsa: 'get RSA safely',
  steered: 'get RSA safely, because the edge steers them to it',
  breaks: 'would fail in this arm',
  unserved: 'fail in control too',
  unknown:
    'cannot be told: recorded where the arms do not differ in this, or under TLS settings that cannot be followed',
};

const cannotTell =
  'A ClientHello shows the ciphers, curves and signatures that a client takes. It does not show which roots the ' +
  'client trusts, whether it pins a key, or whether it can verify the rest of the ECDSA chain. A client that lacks ' +
  'the root reads "get ECDSA" here, and shows only in the first stages.';

const cannotTellOfSettings =
  'A ClientHello shows the versions, ciphers and groups that a client takes. It does not show whether the client, or ' +
  'a middlebox on its way, copes with the answer, such as a larger one. That shows only in the first stages.';

const oneArmOnly =
  'The edge judges each ClientHello against one arm, which is rollout.arm where that has ECDSA. Another may differ.';

const mostKinds = 20;
const outlooksSql = readSql(import.meta, 'outlooks');

export async function readPlan(store: Store, config: Config, arm: string, from: Date): Promise<RolloutPlan> {
  const experiment = config.experiment.name;
  const seconds = Math.max(0, Math.ceil((Date.now() - from.getTime()) / 1000));
  const values = { ...(await readSiteScope(store, config, { arm, seconds })), fromMs: from.getTime(), most: mostKinds };
  const rows = await store.rows<PlannedClients & { depth: number }>(outlooksSql, values);
  const verdict = await computeVerdict(store, config, { arm });
  const kinds = (...outlooks: Outlook[]): PlannedClients[] =>
    rows
      .filter(({ depth, outlook }) => depth === 0 && outlooks.includes(outlook))
      .map(({ outlook, client_family, ja4, clients, with_request }) => ({
        outlook,
        client_family,
        ja4,
        clients,
        with_request,
      }))
      .slice(0, mostKinds);
  const clientsWith = (name: string): number =>
    rows.find(({ depth, outlook }) => depth === 1 && outlook === name)?.clients ?? 0;
  const { rule, clients_per_day, forecast } = verdict.pace;
  const certificatesOf = (one: string): string => config.experiment.arms[one]!.certificates.toSorted().join();
  const same_certificates = certificatesOf(arm) === certificatesOf(controlArm);
  const limits = same_certificates ? cannotTellOfSettings : cannotTell;
  return {
    experiment,
    arm,
    from: from.toISOString(),
    clients: rows.find(({ depth }) => depth === 2)?.clients ?? 0,
    outlook: Object.fromEntries(
      Object.keys(outlookTitles).map((name) => [name, clientsWith(name)]),
    ) as RolloutPlan['outlook'],
    would_break: kinds('breaks'),
    keep_rsa: kinds('rsa', 'steered'),
    seen_to_break: verdict.who_breaks.filter((one) => one.confirmed && one.arm === arm),
    same_certificates,
    cannot_tell: treatmentArms(config.experiment).length > 1 ? `${limits} ${oneArmOnly}` : limits,
    pace: rule,
    clients_per_day,
    forecast,
  };
}

function kindsTable(title: string, kinds: readonly PlannedClients[]): string[] {
  const rows = kinds.map((one) => [
    one.client_family ?? 'unnamed',
    one.ja4,
    count(one.clients),
    count(one.with_request),
  ]);
  return rows.length > 0 ? [formatTable([title, 'JA4', 'clients', 'with a request'], rows)] : [];
}

const servedOutlooks: readonly string[] = ['ecdsa', 'rsa', 'steered'];

function whoBreaks(plan: RolloutPlan): string[] {
  const { clients, outlook, would_break, keep_rsa, seen_to_break, same_certificates } = plan;
  const all = Object.entries(outlookTitles).map(([name, title]) => ({ name, title, own: outlook[name as Outlook] }));
  const own = Math.min(clients, outlook.ecdsa + outlook.rsa + outlook.steered);
  const served = { name: 'served', title: 'would be served in this arm', own };
  const rows = (same_certificates ? [served, ...all.filter(({ name }) => !servedOutlooks.includes(name))] : all)
    .map((row) => ({ ...row, isShown: row.name === 'breaks' }))
    .filter(({ own, isShown }) => own > 0 || (isShown && outlook.unknown < clients))
    .map(({ own, title }) => [count(own), `${((100 * own) / clients).toFixed(2)}%`, title]);
  return [
    formatTable(['clients', 'share', 'by their ClientHello'], rows),
    ...kindsTable('Would break', would_break),
    ...(would_break.length > 0 ? ['To keep them in control, list their networks in experiment.exclude.'] : []),
    ...kindsTable('Keep RSA', same_certificates ? [] : keep_rsa),
    ...seen_to_break.map((one) => printable(`Already seen: ${breakageSentence(one)}`)),
  ];
}

function howLong(plan: RolloutPlan): string[] {
  const { stages } = plan.forecast[plan.pace];
  const rows = stages.map(({ percent, clients, ms }) => [
    `${percent}%`,
    clients === null ? null : count(clients),
    ms === null ? null : age(ms),
  ]);
  return [
    formatTable([`Stage, at pace ${plan.pace}`, 'clients needed', 'takes about'], rows),
    comparePaces(plan) ?? 'Too few clients have come to say how long the whole ramp takes.',
  ];
}

export function formatPlan(plan: RolloutPlan): string {
  const head = `Plan for ${plan.arm} in ${plan.experiment}`;
  const since = `${plan.from.slice(0, 16).replace('T', ' ')} UTC`;
  const difference = plan.difference ? [printable(plan.difference.summary)] : [];
  const empty = `${head}: no visitor has come since ${since}. Let the edge take traffic at 0% first.`;
  if (plan.clients === 0) return [empty, ...difference].join('\n\n');
  const title = `${head}, from the ${count(plan.clients)} clients seen since ${since}`;
  return [title, ...difference, ...whoBreaks(plan), plan.cannot_tell, ...howLong(plan)].join('\n\n');
}
