// The report's opening: the result in words, for someone who did not run the experiment. Speed and harm are the
// verdict's, and the savings are those of `query savings`.
import { isDeepStrictEqual } from 'node:util';
import { age, breakageSentence, count, figure, gainSentence } from '../../experiment/verdict/words.ts';
import type { Config } from '../../model/config/index.ts';
import { messageOf } from '../../model/errors.ts';
import { controlArm } from '../../model/record.ts';
import { defaultArm, treatmentArms } from '../../model/split.ts';
import { readSql } from '../../model/sql.ts';
import type { TlsChoices } from '../../model/tls.ts';
import type { Comparison, Verdict } from '../../model/verdict.ts';
import { armIds } from '../../proxy/config/state.ts';
import { readQuery } from '../../queries/named.ts';
import { dayMs, parametersOf } from '../../queries/scope.ts';
import { scopeOf } from '../../queries/scope-options.ts';
import { whileStoreAnswers } from '../../store/watchdog.ts';
import type { ViewContext } from './views/view.ts';

/** A row of result.sql. `depth` is 2 for a whole arm, 1 for a value, and 0 for a value and a family. */
export interface ServedRow {
  readonly depth: number;
  readonly arm_name: string;
  readonly aspect: string;
  readonly value: string;
  readonly family: string;
  readonly clients: number;
  readonly handshakes: number;
  readonly first_ms: number;
  readonly last_ms: number;
}

type Figures = `${'edge_ms' | 'bytes'}_saved_${'each' | 'low' | 'high'}`;
export type SavingsRow = Readonly<Record<Figures, number | null>> & {
  readonly arm: string;
  readonly too_small: boolean;
};

export interface ResultFacts {
  readonly verdict: Verdict;
  readonly served: readonly ServedRow[];
  readonly savings: readonly SavingsRow[];
  /** The store's error, if `served` and `savings` could not be read. */
  readonly failure?: string;
}

/** Each heading with its sentences. They may hold text from clients. */
export type ArmResult = { readonly arm: string; readonly parts: readonly (readonly [string, readonly string[]])[] };

const aspects = ['certificate', 'key exchange', 'TLS version'];
const mostNamed = 5;
const resultSql = readSql(import.meta, 'result');
const clientsIn = (clients: number): string => `${count(clients)} client${clients === 1 ? '' : 's'}`;
const listed = (rows: readonly ServedRow[]): string =>
  [
    ...rows.slice(0, mostNamed).map(({ family, clients }) => `${family} (${count(clients)})`),
    ...(rows.length > mostNamed ? ['others'] : []),
  ].join(', ');

const rowsOf = ({ served }: ResultFacts, depth: number, arm: string, aspect: string): ServedRow[] =>
  served.filter(
    (row) => row.depth === depth && row.arm_name === arm && row.aspect === aspect && (depth === 2 || row.value !== ''),
  );

/** For each aspect that changed: the value whose share grew most in the arm, and the one whose share fell most. */
function changesIn(facts: ResultFacts, arm: string): { aspect: string; now: ServedRow; old: ServedRow }[] {
  return aspects.flatMap((aspect) => {
    const [own, control] = [arm, controlArm].map((one) => rowsOf(facts, 1, one, aspect)) as [ServedRow[], ServedRow[]];
    const shareIn = (rows: ServedRow[], value: string): number =>
      (rows.find((row) => row.value === value)?.handshakes ?? 0) / rows.reduce((sum, row) => sum + row.handshakes, 0);
    const gain = ({ value }: ServedRow): number => shareIn(own, value) - shareIn(control, value);
    const [now, old] = [own.toSorted((a, b) => gain(b) - gain(a))[0], control.toSorted((a, b) => gain(a) - gain(b))[0]];
    if (!now || !old) return [];
    // A rare value may be missing from control by chance, and a common one gain because the arm turns others away.
    const expected = shareIn(own, now.value) * control.reduce((sum, row) => sum + row.handshakes, 0);
    const isNew = gain(now) > 0.5 || (shareIn(control, now.value) === 0 && expected >= 5);
    return isNew && now.value !== old.value ? [{ aspect, now, old }] : [];
  });
}

function whatChanged(config: Config, facts: ResultFacts, arm: string): string[] {
  const ids = armIds(config);
  if (ids[arm] === ids[controlArm])
    return [`Nothing: this is an A/A test, in which ${arm} and control are configured alike.`];
  const [all] = rowsOf(facts, 2, arm, 'certificate');
  const changes = changesIn(facts, arm).map(
    ({ aspect, now, old }) =>
      `The ${aspect} is ${now.value} in place of ${old.value} for ${count(now.clients)} of the ${clientsIn(all!.clients)} that ${arm} has served.`,
  );
  if (changes.length > 0) return changes;
  const [own, control] = [config.experiment.arms[arm]!, config.experiment.arms[controlArm]!];
  const beyond = (these: typeof own, those: typeof own): string[] =>
    these.certificates.filter((name) => !those.certificates.includes(name));
  const settings = Object.keys({ ...own.tls, ...control.tls }) as (keyof TlsChoices)[];
  const configured = Object.entries({
    'adds the certificates': beyond(own, control),
    'does without the certificates': beyond(control, own),
    'has other TLS settings for': settings.filter((key) => !isDeepStrictEqual(own.tls?.[key], control.tls?.[key])),
  }).flatMap(([words, names]) => (names.length > 0 ? `${words} ${names.join(', ')}` : []));
  const hasBoth = all && rowsOf(facts, 2, controlArm, 'certificate').length > 0;
  return [
    `Compared with control, ${arm} ${configured.join(', and ') || 'spells its settings differently'}.`,
    hasBoth
      ? `The ${clientsIn(all.clients)} that ${arm} has served do not yet show a clear change in the kind of key, key exchange or TLS version.`
      : 'The two have not both had visitors yet.',
  ];
}

function howMuchFaster({ decision }: Verdict, comparison: Comparison | undefined): string[] {
  if (decision === 'invalid') return ['This cannot be said, since the arms are not comparable.'];
  const gain = comparison && gainSentence(comparison);
  if (!gain) return ['Too few clients have come to say.'];
  const measured = comparison.segments.flatMap(({ dimension, value, speed, latency }) => {
    const change = comparison.tail_handshakes === 'full' ? speed : latency.all.p50;
    const who = { client_family: value, network: `round trips of ${value}` }[dimension as string];
    return value && who && change.kind === 'measured'
      ? [{ who, finding: change.finding, ms: Math.abs(change.change_ms.estimate) }]
      : [];
  });
  const whom = (['faster', 'slower'] as const).flatMap((finding) => {
    const own = measured.filter((one) => one.finding === finding).sort((a, b) => b.ms - a.ms);
    const named = own.slice(0, mostNamed).map(({ who, ms }) => `${who} (${figure(ms)} ms)`);
    return own.length > 0
      ? `It is ${finding} for ${named.join(', ')}${own.length > mostNamed ? ', and others' : ''}.`
      : [];
  });
  return [gain, ...(whom.length > 0 ? whom : ['No type of client or network shows a clear change of its own.'])];
}

function whoStayed(config: Config, facts: ResultFacts, arm: string): string[] {
  const stayed = changesIn(facts, arm).flatMap(({ aspect, now }) =>
    rowsOf(facts, 1, arm, aspect)
      .filter((row) => row !== now)
      .map(({ value, clients }) => {
        const families = rowsOf(facts, 0, arm, aspect).filter((row) => row.value === value);
        return `${clientsIn(clients)} in ${arm} got ${value} as the ${aspect}: ${listed(families)}.`;
      }),
  );
  // Failures are known only for the default arm, the one that the edge checks each ClientHello against.
  const failed = (arm === defaultArm(config) ? [arm, controlArm] : []).flatMap((seenIn) =>
    rowsOf(facts, 1, seenIn, 'failure').map(
      ({ clients }) =>
        `${clientsIn(clients)} seen in ${seenIn} cannot use what ${arm} offers: ${listed(rowsOf(facts, 0, seenIn, 'failure'))}.`,
    ),
  );
  const broken = facts.verdict.who_breaks.filter((one) => one.arm === arm).map(breakageSentence);
  const all = [...broken, ...failed, ...stayed];
  if (all.length > 0) return all;
  return [
    rowsOf(facts, 2, arm, 'certificate').length > 0 ? 'No such client has been found.' : 'This is not known yet.',
  ];
}

/** The span of the records, and the full handshakes a day, over all arms. */
function trafficOf({ served }: ResultFacts): { spanMs: number; perDay: number } {
  const arms = served.filter(({ depth, aspect }) => depth === 2 && aspect === 'certificate');
  const spanMs = Math.max(...arms.map(({ last_ms }) => last_ms)) - Math.min(...arms.map(({ first_ms }) => first_ms));
  return { spanMs, perDay: (arms.reduce((sum, { handshakes }) => sum + handshakes, 0) * dayMs) / spanMs };
}

function whatItSaves(facts: ResultFacts, arm: string): string[] {
  const row = facts.savings.find((one) => one.arm === arm);
  if (facts.verdict.decision === 'invalid') return ['This cannot be said, since the arms are not comparable.'];
  if (!row || row.too_small) return ['Too few clients have come to say.'];
  const { perDay } = trafficOf(facts);
  const sentence = (
    what: 'edge_ms' | 'bytes',
    unit: string,
    daily: (total: number) => string,
    dailyUnit: string,
  ): string[] => {
    const [each, low, high] = [row[`${what}_saved_each`], row[`${what}_saved_low`], row[`${what}_saved_high`]];
    if (each === null) return [];
    const sign = each < 0 ? -1 : 1;
    const shown = (of: (value: number) => string): string =>
      low === null || high === null
        ? ''
        : ` (95% interval: ${[sign * low, sign * high]
            .sort((a, b) => a - b)
            .map(of)
            .join(' to ')})`;
    const plain = (value: number): string => (what === 'bytes' ? count(value + 0) : value.toFixed(3));
    const day = (value: number): string => daily(value * perDay + 0);
    const isUnclear = low !== null && high !== null && low <= 0 && high >= 0;
    const first = `Each full handshake ${sign < 0 ? 'costs an extra' : 'saves'} ${plain(sign * each)} ${unit}${shown(plain)}`;
    if (isUnclear) return [`${first}, which is no clear change.`];
    return [
      `${first}.${Number.isFinite(perDay) ? ` With every client in ${arm}, that is ${day(sign * each)} ${dailyUnit} a day${shown(day)}.` : ''}`,
    ];
  };
  return [
    ...sentence('edge_ms', 'ms of CPU time', (ms) => figure(ms / 1000), 'CPU seconds'),
    ...sentence('bytes', 'bytes', (bytes) => figure(bytes / 1e6), 'MB'),
    ...(Number.isFinite(perDay) ? [`A day at this site has about ${count(perDay)} full handshakes.`] : []),
  ];
}

function whatIsUnknown(facts: ResultFacts, arm: string, comparison: Comparison | undefined): string[] {
  const { spanMs } = trafficOf(facts);
  const row = facts.savings.find((one) => one.arm === arm);
  const isOpen =
    !comparison ||
    Object.values(comparison.overall.guardrails).some(({ kind }) => kind !== 'within' && kind !== 'harm');
  return [
    facts.failure && `The store could not say what was served and saved: ${facts.failure}`,
    isOpen && 'A rise in failures or in slow handshakes has not been ruled out yet.',
    spanMs >= 0 &&
      `The records span ${age(spanMs)}. Clients that come more rarely may be missing${spanMs < dayMs ? ', and the figures for a day are scaled up from less than one' : ''}.`,
    row?.edge_ms_saved_each === null &&
      "The edge's CPU time was not recorded, or control had no visitors to compare with.",
    typeof row?.edge_ms_saved_each === 'number' &&
      'CPU time is how long the edge took over its first flight, so on a busy edge it includes waits for a core.',
    row &&
      !row.too_small &&
      row.bytes_saved_low === null &&
      'Too few clients have come to give the savings an interval.',
    'These are handshakes over TCP. They do not say how much sooner a page loads, or what happens over HTTP/3.',
  ].filter((sentence) => typeof sentence === 'string');
}

export function describeResult(config: Config, facts: ResultFacts): ArmResult[] {
  return treatmentArms(config.experiment).map((arm) => {
    const comparison = facts.verdict.comparisons.find((one) => one.arm === arm);
    const parts = [
      ['What changed', whatChanged(config, facts, arm)],
      ['How much faster, and for whom', howMuchFaster(facts.verdict, comparison)],
      ['Who could not follow', whoStayed(config, facts, arm)],
      ['What the edge saves', whatItSaves(facts, arm)],
      ['What is not known', whatIsUnknown(facts, arm, comparison)],
    ] as const;
    return { arm, parts };
  });
}

export async function readResultFacts(
  { admin, config }: ViewContext,
  verdict: Verdict,
  signal?: AbortSignal,
): Promise<ResultFacts> {
  const values = parametersOf(scopeOf(config, {}));
  const ask = <Row>(sql: string): Promise<Row[]> =>
    whileStoreAnswers(admin, (signal) => admin.rows<Row>(sql, values, { signal }), signal);
  try {
    return { verdict, served: await ask(resultSql), savings: await ask(readQuery('savings')) };
  } catch (error) {
    signal?.throwIfAborted();
    return { verdict, served: [], savings: [], failure: messageOf(error) };
  }
}
