// A verdict for the terminal.
import { describePercents } from '../../model/split.ts';
import { printable } from '../../model/text.ts';
import {
  type Affected,
  type Change,
  type Comparison,
  type FailureKinds,
  type Guardrail,
  guardrailNames,
  type Interval,
  type Verdict,
} from '../../model/verdict.ts';
import { age, count, figure, gainSentence, guardrailTitles, nextStepSentence, signed } from './words.ts';
import { type Cell, formatTable } from '../../infra/table.ts';

/** In each dimension, unless all are asked for. */
const largestSegments = 5;

const failureTitles: Readonly<Record<keyof FailureKinds, string>> = {
  locked_out_percent: 'never got in with the arm',
  retried_percent: 'got in on another try',
  in_control_too_percent: 'fail in control too, left out',
};

const range = ({ estimate, low, high }: Interval, unit: string): string =>
  `${signed(estimate)}${unit} (${signed(low)} to ${signed(high)})`;

function speedMeaning(knownPercent: number | null): string {
  const meaning = 'Speed is the change in the median full handshake, once each has had its round trips taken out.';
  return knownPercent === null || knownPercent >= 95
    ? meaning
    : `${meaning}\nThe visitor's round trip is unknown for ${count(100 - knownPercent)}% of them, so the client's resumed ` +
        "handshakes, or its network's usual time, stand in.";
}

function latencyTable({ overall, arm, tail_handshakes: known, round_trips_known_percent: share }: Comparison): string {
  const cells = (change: Change): Cell[] =>
    change.kind === 'no_answer'
      ? [null, null, null, null, change.reason]
      : [
          `${figure(change.control_ms)} ms`,
          `${figure(change.treatment_ms)} ms`,
          range(change.change_ms, ' ms'),
          range(change.change_percent, '%'),
          change.finding,
        ];
  const kinds = known === 'full' ? (['full', 'all'] as const) : (['all'] as const);
  const rows = kinds.flatMap((kind) =>
    Object.entries(overall.latency[kind]).map(([name, change]) => [`${kind}, ${name}`, ...cells(change)]),
  );
  const speed = known === 'full' ? [['speed', ...cells(overall.speed)]] : [];
  const table = formatTable(['Handshakes', 'control', arm, 'Change', 'Relative', ''], [...speed, ...rows]);
  return known === 'full' ? `${table}\n${speedMeaning(share)}` : table;
}

function guardrailTable({ overall, arm, failures }: Comparison): string {
  const cells = (guardrail: Guardrail): Cell[] => {
    if (guardrail.kind === 'no_answer') return [null, null, null, null, guardrail.reason];
    const { control, treatment, change, margin, kind } = guardrail;
    const [level, step] = guardrail.unit === 'ms' ? [' ms', ' ms'] : ['%', ' pt'];
    return [figure(control) + level, figure(treatment) + level, range(change, step), figure(margin) + step, kind];
  };
  const kinds = Object.entries(failureTitles) as [keyof FailureKinds, string][];
  const parts = kinds.flatMap(([kind, title]) =>
    failures && failures.control[kind] + failures.treatment[kind] >= 0.005
      ? [[`  ${title}`, `${figure(failures.control[kind])}%`, `${figure(failures.treatment[kind])}%`, '', '', '']]
      : [],
  );
  const rows = guardrailNames.flatMap((name) => [
    [guardrailTitles[name], ...cells(overall.guardrails[name])],
    ...(name === 'failed_handshakes' ? parts : []),
  ]);
  return formatTable(['Guardrail', 'control', arm, 'Adjusted change', 'Margin', ''], rows);
}

function segmentTable({ segments, arm, tail_handshakes: kind }: Comparison, all: boolean): string[] {
  const rows = [...Map.groupBy(segments, ({ dimension }) => dimension).values()].flatMap((own) =>
    own.flatMap(({ dimension, value, clients, speed, latency, guardrails }, rank) => {
      const harmed = guardrailNames.filter((name) => guardrails[name].kind === 'harm');
      if (!all && harmed.length === 0 && (rank >= largestSegments || clients.treatment === 0)) return [];
      const relative = (change: Change): Cell =>
        change.kind === 'measured' ? range(change.change_percent, '%') : null;
      const points = (rate: Guardrail): Cell =>
        rate.kind === 'no_answer' ? null : `${signed(rate.change.estimate)} pt`;
      return [
        [
          dimension === 'stage' ? 'newest stage' : `${dimension.replace('client_', '')} ${value ?? 'unknown'}`,
          count(clients.control),
          count(clients.treatment),
          speed.kind === 'measured' ? range(speed.change_ms, ' ms') : null,
          relative(latency[kind].p50),
          relative(latency[kind].p95),
          points(guardrails.failed_handshakes),
          points(guardrails.no_request),
          harmed.length > 0 ? `harm: ${harmed.join(', ')}` : '',
        ],
      ];
    }),
  );
  if (rows.length === 0) return [];
  const table = formatTable(
    ['Clients', 'control', arm, 'Speed', `p50, ${kind}`, `p95, ${kind}`, 'Failed', 'No request', ''],
    rows,
  );
  const hidden = segments.length - rows.length;
  return [hidden > 0 ? `${table}\n${hidden} more with: verdict --segments` : table];
}

function breakageTable({ who_breaks: breakages }: Verdict): string[] {
  const share = ({ affected_clients: affected, clients }: Affected): string =>
    `${count(affected)} of ${count(clients)}`;
  const rows = breakages.map((one) => [
    one.client_family ?? (one.seen_as.join(' or ') || 'unnamed'),
    one.fingerprints[0] + (one.fingerprints.length > 1 ? ` and ${one.fingerprints.length - 1} more` : ''),
    one.symptom === 'no_request' ? 'no request' : (one.failure_reason ?? 'failed'),
    share(one.control),
    `${share(one.treatment)} in ${one.arm}`,
    one.rescued_clients === undefined ? null : count(one.rescued_clients),
    one.confirmed ? 'confirmed' : 'suspected',
  ]);
  return rows.length > 0
    ? [formatTable(['Who breaks', 'JA4', 'Symptom', 'In control', 'Clients', 'Got in with control', ''], rows)]
    : [];
}

function stageTable({ stages, freshness }: Verdict): string[] {
  const rows = stages.map(({ from, percents, clients, split }) => [
    from.replace('T', ' ').slice(0, 19),
    percents && describePercents(percents),
    Object.entries(clients)
      .map(([arm, own]) => `${arm} ${count(own)}`)
      .join(', '),
    split,
  ]);
  const edges = freshness.edges
    .filter(({ state }) => state !== 'retired')
    .map(({ edge, state, age_ms: ms }) => `${edge} ${state} (${age(ms)} ago)`);
  return [
    ...(rows.length > 0 ? [formatTable(['Stage began (UTC)', 'Intended', 'Clients', 'Split'], rows)] : []),
    ...(edges.length > 0 ? [printable(`Edges: ${edges.join(', ')}`)] : []),
  ];
}

/** The decision, its reasons and who breaks. */
export function formatDecision(verdict: Verdict): string {
  const { state, summary } = verdict.rollout;
  const lines = [
    `Verdict on ${verdict.experiment}: ${verdict.decision}`,
    // Reasons of harm are in the present tense, and do not say that it has been stopped.
    ...(['rolled_back', 'aborted'].includes(state) && !verdict.reasons.includes(summary) ? [`  ${summary}`] : []),
    ...verdict.reasons.map((reason) => `  ${reason}`),
    ...verdict.notes.map((note) => `  Note: ${note}`),
    `  ${nextStepSentence(verdict.rollout.next)}`,
  ];
  return [lines.map(printable).join('\n'), ...breakageTable(verdict)].join('\n\n');
}

export function formatVerdict(verdict: Verdict, { segments = false }: { segments?: boolean } = {}): string {
  const compared = verdict.comparisons.filter(({ overall }) => overall.clients.treatment > 0);
  return [
    formatDecision(verdict),
    // An `advance` has the headline among its reasons.
    ...compared.flatMap((one) => gainSentence(one) ?? []).filter((line) => !verdict.reasons.includes(line)),
    ...compared.flatMap((one) => [latencyTable(one), guardrailTable(one), ...segmentTable(one, segments)]),
    ...stageTable(verdict),
  ].join('\n\n');
}
