// A verdict for the terminal.
import { describePercents } from '../../model/split.ts';
import { printable } from '../../model/text.ts';
import {
  type Affected,
  type Change,
  type Comparison,
  type Guardrail,
  guardrailNames,
  type Interval,
  type Verdict,
} from '../../model/verdict.ts';
import { age, count, figure, guardrailTitles, signed } from './words.ts';
import { type Cell, formatTable } from '../../infra/table.ts';

/** In each dimension, unless all are asked for. */
const largestSegments = 5;

const range = ({ estimate, low, high }: Interval, unit: string): string =>
  `${signed(estimate)}${unit} (${signed(low)} to ${signed(high)})`;

function latencyTable({ overall, arm, tail_handshakes: known }: Comparison): string {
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
  return formatTable(['Handshakes', 'control', arm, 'Change', 'Relative', ''], rows);
}

function guardrailTable({ overall, arm }: Comparison): string {
  const cells = (guardrail: Guardrail): Cell[] => {
    if (guardrail.kind === 'no_answer') return [null, null, null, null, guardrail.reason];
    const { control, treatment, change, margin, kind } = guardrail;
    const [level, step] = guardrail.unit === 'ms' ? [' ms', ' ms'] : ['%', ' pt'];
    return [figure(control) + level, figure(treatment) + level, range(change, step), figure(margin) + step, kind];
  };
  const rows = guardrailNames.map((name) => [guardrailTitles[name], ...cells(overall.guardrails[name])]);
  return formatTable(['Guardrail', 'control', arm, 'Change', 'Margin', ''], rows);
}

function segmentTable({ segments, arm, tail_handshakes: kind }: Comparison, all: boolean): string[] {
  const rows = [...Map.groupBy(segments, ({ dimension }) => dimension).values()].flatMap((own) =>
    own.flatMap(({ dimension, value, clients, latency, guardrails }, rank) => {
      const harmed = guardrailNames.filter((name) => guardrails[name].kind === 'harm');
      if (!all && harmed.length === 0 && (rank >= largestSegments || clients.treatment === 0)) return [];
      const relative = (change: Change): Cell =>
        change.kind === 'measured' ? range(change.change_percent, '%') : null;
      const points = (rate: Guardrail): Cell =>
        rate.kind === 'no_answer' ? null : `${signed(rate.change.estimate)} pt`;
      return [
        [
          `${dimension.replace('client_', '')} ${value ?? 'unknown'}`,
          count(clients.control),
          count(clients.treatment),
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
    ['Clients', 'control', arm, `p50, ${kind}`, `p95, ${kind}`, 'Failed', 'No request', ''],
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
    one.confirmed ? 'confirmed' : 'suspected',
  ]);
  return rows.length > 0 ? [formatTable(['Who breaks', 'JA4', 'Symptom', 'In control', 'Clients', ''], rows)] : [];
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
  const lines = [
    `Verdict on ${verdict.experiment}: ${verdict.decision}`,
    ...verdict.reasons.map((reason) => `  ${reason}`),
    ...verdict.notes.map((note) => `  Note: ${note}`),
  ];
  return [lines.map(printable).join('\n'), ...breakageTable(verdict)].join('\n\n');
}

export function formatVerdict(verdict: Verdict, { segments = false }: { segments?: boolean } = {}): string {
  const compared = verdict.comparisons.filter(({ overall }) => overall.clients.treatment > 0);
  return [
    formatDecision(verdict),
    ...compared.flatMap((one) => [latencyTable(one), guardrailTable(one), ...segmentTable(one, segments)]),
    ...stageTable(verdict),
  ].join('\n\n');
}
