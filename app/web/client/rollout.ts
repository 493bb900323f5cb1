import * as Plot from '@observablehq/plot';
import type { Affected, Comparison, Decision, Guardrail, GuardrailName, Verdict } from '../../../model/verdict.ts';
import type { StagesData, VerdictData } from '../views/rollout.ts';
import { answerTiles, effectsBy, kindNames, symptomWords, whoOf } from './answers.ts';
import { chart, effectsTable, intervalPlot, intervalsNote, timeAxis, timeMargin } from './charts.ts';
import { type Child, h, set } from './dom.ts';
import { amount, count, moment, none, range, sentence, signed, span } from './format.ts';
import { badge, card, empty, type Section, section, signs, table, type Tone } from './parts.ts';

const decisions: Readonly<Record<Decision, [Tone, string]>> = {
  advance: ['good', 'Advance'],
  wait: ['plain', 'Wait'],
  rollback: ['bad', 'Roll back'],
  invalid: ['warn', 'Invalid'],
};

function decision({ decision, reasons, notes, experiment, freshness, stages }: Verdict): HTMLElement {
  const [tone, word] = decisions[decision];
  const [first = '', ...others] = reasons;
  const split = Object.entries(stages.at(-1)?.percents ?? {}).filter(([arm]) => arm !== 'control');
  const rest = [...others, ...notes];
  const list = h(
    'ul.reasons',
    rest.map((reason) => h('li', sentence(reason))),
  );
  return h(
    `section.card.decision.${tone}`,
    set(h('span.sign', signs[tone]), { 'aria-hidden': 'true' }),
    h(
      'div',
      h(
        'p.eyebrow',
        experiment,
        split.map(([arm, percent]) => ` · ${arm} at ${percent}%`),
        !freshness.fresh && badge('warn', 'no fresh data'),
      ),
      h('h2', word),
      h('p.lead', sentence(first)),
      rest.length > 2
        ? h('details', h('summary', `${rest.length} more reasons and notes`), list)
        : rest.length > 0 && list,
    ),
  );
}

const guardrailTitles: Readonly<Record<GuardrailName, string>> = {
  failed_handshakes: 'Failed handshakes',
  no_request: 'No request followed',
  tail_latency: 'Slow handshakes (p95)',
};
const standings = {
  within: ['good', 'within margin'],
  harm: ['bad', 'harm'],
  undecided: ['plain', 'undecided'],
} as const;

function guardrail(title: string, rail: Guardrail): HTMLElement {
  if (rail.kind === 'no_answer') {
    return h('div.guardrail', h('h3', title, badge('plain', 'no answer')), h('p.note', sentence(rail.reason)));
  }
  const [tone, standing] = standings[rail.kind];
  const { change, margin } = rail;
  const [unit, changeUnit, axis] = rail.unit === 'ms' ? [' ms', ' ms', 'ms'] : ['%', ' points', 'percentage points'];
  const words = `${signed(change.estimate)}${changeUnit} (${range(change, '')})`;
  const stroke = { good: 'var(--faster)', bad: 'var(--slower)', plain: 'var(--muted)' }[tone];
  const [low, high] = [Math.min(change.low, -margin / 2), Math.max(change.high, margin * 1.5)];
  return h(
    'div.guardrail',
    h('h3', title, badge(tone, standing)),
    h('p.note', `From ${amount(rail.control)}${unit} to ${amount(rail.treatment)}${unit}`, h('span.line', words)),
    chart(
      `${title}: ${words}, against a margin of ${amount(margin)}${changeUnit}`,
      () => ({
        height: 100,
        marginTop: 28,
        marginLeft: 14,
        marginRight: 14,
        x: {
          domain: [low - (high - low) / 20, high + (high - low) / 20],
          ticks: 5,
          label: `Change (${axis})`,
          labelAnchor: 'center',
          labelArrow: false,
        },
        marks: [
          Plot.rectX([rail], {
            x1: 'margin',
            x2: () => high + (high - low) / 20,
            fill: 'var(--slower)',
            fillOpacity: 0.1,
          }),
          Plot.ruleX([0], { strokeOpacity: 0.4 }),
          Plot.ruleX([margin], { stroke: 'var(--slower)', strokeDasharray: '3 3' }),
          Plot.textX([margin], { text: () => 'margin', frameAnchor: 'top', dy: -14, fill: 'var(--muted)' }),
          Plot.ruleY([change], {
            y: null,
            x1: 'low',
            x2: 'high',
            stroke,
            strokeWidth: 4,
            strokeLinecap: 'round',
            strokeOpacity: 0.55,
          }),
          Plot.dotX([change.estimate], { fill: stroke, r: 5 }),
        ],
      }),
      'third',
    ),
  );
}

function whoBreaks({ who_breaks }: Verdict): Child {
  const hurt = ({ affected_clients, clients }: Affected): string => `${count(affected_clients)} of ${count(clients)}`;
  const rows = who_breaks.map((row) => [
    [h('b', whoOf(row)), row.fingerprints.slice(0, 3).map((ja4) => h('code.line', ja4))],
    badge(row.confirmed ? 'bad' : 'warn', row.confirmed ? 'confirmed' : 'suspected'),
    [sentence(symptomWords[row.symptom]), row.failure_reason && h('span.note.line', row.failure_reason)],
    [hurt(row.treatment), h('span.note.line', `in ${row.arm}`)],
    [hurt(row.control), h('span.note.line', 'in control')],
  ]);
  const note =
    'A client that rejects the certificate sends no User-Agent. It is named by the clients that share its JA4 fingerprint.';
  const headings = ['Client', 'Evidence', 'Symptom', '#Clients hit', '#Baseline'];
  return rows.length > 0 && card({ title: 'Who breaks', note }, table('Who breaks', headings, rows));
}

function details({ verdict, confidence, sql }: VerdictData, comparison: Comparison): Child {
  const suffix = verdict.comparisons.length > 1 ? `: ${comparison.arm}` : '';
  const rails = Object.entries(guardrailTitles) as [GuardrailName, string][];
  const note = `The median ${kindNames[comparison.tail_handshakes]} in ${comparison.arm} against control, with ${confidence}% intervals.`;
  const segments = (
    [
      ['client_family', 'Client type'],
      ['network', 'Network'],
    ] as const
  ).map(([dimension, name]) => {
    const effects = effectsBy(comparison, dimension);
    const title = `By ${name.toLowerCase()}${suffix}`;
    const options = {
      title,
      note,
      half: true,
      numbers: effectsTable(name, effects),
      sql: sql[comparison.arm]?.[dimension],
      sqlNote: intervalsNote,
    };
    return effects.length > 0 && card(options, intervalPlot(title, effects, 'half'));
  });
  return [
    verdict.decision !== 'invalid' && segments,
    card(
      {
        title: `Guardrails${suffix}`,
        note: 'The rollout advances only when each whole interval lies below its margin.',
      },
      h(
        'div.guardrails',
        rails.map(([name, title]) => guardrail(title, comparison.overall.guardrails[name])),
      ),
    ),
  ];
}

function verdictCards(data: VerdictData): Child {
  const { verdict, subjects, confidence } = data;
  const active = verdict.comparisons.filter((comparison) => comparison.active);
  const shown = active.length > 0 ? active : verdict.comparisons;
  return [
    decision(verdict),
    shown.length === 0 &&
      card(
        { title: 'Nothing to compare yet' },
        empty(
          'No stage has had visitors in two arms.',
          'Send traffic to the edge, and give treatment a share with: firstflight rollout set 5',
        ),
      ),
    shown.map((comparison) => answerTiles(verdict, comparison, subjects[comparison.arm] ?? comparison.arm, confidence)),
    whoBreaks(verdict),
    shown.map((comparison) => details(data, comparison)),
  ];
}

function stagesCard({ arm, planned, history, now }: StagesData): Child {
  const stages = history.rows.map((row) => ({ ...row, at: new Date(row.time), percent: row.percents[arm] ?? 0 }));
  const current = stages.find((stage) => stage.in_force);
  if (!current)
    return card(
      { title: 'Stages' },
      empty('No stage is recorded yet.', 'The first appears once the edge has started.'),
    );
  const steps = [...new Set([...planned, current.percent])]
    .sort((a, b) => a - b)
    .map((percent) => {
      const passed = stages.some((stage) => stage.percent === percent) ? 'done' : 'skipped';
      const state = percent < current.percent ? passed : percent === current.percent ? 'current' : 'planned';
      const words = state === 'current' ? `now, ${span(Date.parse(now) - current.at.getTime())}` : state;
      return set(h(`li.${state}`, h('b', `${percent}%`), h('span', words)), {
        'aria-current': state === 'current' && 'step',
      });
    });
  const line = [...stages, { at: new Date(now), percent: current.percent }];
  const stops = stages.filter(({ cause }) => cause === 'rollback' || cause === 'abort');
  const numbers = table(
    'Stages',
    ['Began', `#${arm}`, 'Cause', 'By', 'Reasons'],
    stages
      .toReversed()
      .map((stage) => [
        moment(stage.time),
        `${stage.percent}%`,
        stage.cause,
        stage.actor || none,
        stage.reasons.join(' ') || none,
      ]),
  );
  const lastStop =
    stops.at(-1) === current &&
    h('p.alert', badge('bad', current.cause), ` ${moment(current.time)}. ${current.reasons.map(sentence).join(' ')}`);
  return card(
    { title: 'Stages', note: `The share of clients in ${arm}.`, numbers, sql: history.sql },
    h('ol.steps', steps),
    lastStop,
    chart(`${arm} went through ${stages.map(({ percent }) => `${percent}%`).join(', ')}`, (width) => ({
      ...timeMargin,
      height: 190,
      x: timeAxis(width),
      y: { domain: [0, 100], grid: true, ticks: 4, label: `Clients in ${arm} (%)`, labelArrow: false },
      marks: [
        Plot.areaY(line, { x: 'at', y: 'percent', curve: 'step-after', fill: 'var(--treatment)', fillOpacity: 0.14 }),
        Plot.lineY(line, { x: 'at', y: 'percent', curve: 'step-after', stroke: 'var(--treatment)', strokeWidth: 2 }),
        Plot.dot(stages, { x: 'at', y: 'percent', fill: 'var(--treatment)', r: 3.5, title: 'cause' }),
        Plot.dot(stops, {
          x: 'at',
          y: 'percent',
          stroke: 'var(--slower)',
          symbol: 'times',
          r: 7,
          strokeWidth: 3,
          title: 'cause',
        }),
      ],
    })),
  );
}

export const rolloutSections: Section[] = [
  section('verdict', 'Verdict', verdictCards),
  section('stages', 'Stages', stagesCard),
];
