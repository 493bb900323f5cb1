// Each arm's failures over time, with the stages marked.
import * as Plot from '@observablehq/plot';
import type { FailuresData, FailuresOverTime, StageRow } from '../views/rollout.ts';
import { armColour, armLegend, armLine, chart, controlFirst, timeAxis, timeMargin } from './charts.ts';
import { type Child, h } from './dom.ts';
import { count, counted, fewestForShare, moment, none, share, span } from './format.ts';
import { card, empty, table } from './parts.ts';

type Row = FailuresOverTime['rows'][number];
const lost = ({ failed, unused }: Row): number => failed + (unused ?? 0);

function stageLabel({ cause, percents }: StageRow): string {
  if (cause === 'served') return 'new certificate';
  if (cause === 'abort' || cause === 'rollback') return cause;
  return `${Object.entries(percents)
    .filter(([arm]) => arm !== 'control')
    .map(([, percent]) => percent)
    .join('/')}%`;
}

function plot(
  title: string,
  { rows, from, to, step_ms }: FailuresOverTime,
  stages: readonly StageRow[],
  arms: string[],
  isAlone: boolean,
): Child {
  if (rows.length === 0) return h('div', h('h3', title), empty('No visitor has connected in this time.'));
  const domain = [new Date(Math.min(Date.parse(from), Date.parse(rows[0]!.start))), new Date(to)] as const;
  const marks = stages
    .map((stage) => ({ at: new Date(stage.time), label: stageLabel(stage) }))
    .filter(({ at }) => at >= domain[0] && at <= domain[1]);
  const series = [...Map.groupBy(rows, ({ arm }) => arm)].map(([arm, own]) => ({
    arm,
    points: own.flatMap((row, index) => {
      const at = new Date(Math.min(Date.parse(row.start) + step_ms / 2, domain[1].getTime()));
      const point = { at, percent: (100 * lost(row)) / row.total, row };
      // NaN breaks the line, where joining its neighbours would invent a value.
      const followsGap = index > 0 && Date.parse(row.start) - Date.parse(own[index - 1]!.start) > step_ms;
      return followsGap ? [{ ...point, percent: NaN }, point] : [point];
    }),
  }));
  type Point = (typeof series)[number]['points'][number];
  const highest = Math.max(1, ...rows.map((row) => (100 * lost(row)) / row.total));
  const latest = series.map(({ arm, points }) => `${arm} ${share(lost(points.at(-1)!.row), points.at(-1)!.row.total)}`);
  const figure = chart(
    `${title}. The latest share of failed connections: ${latest.join(', ')}`,
    (width) => {
      const apart = (domain[1].getTime() - domain[0].getTime()) * (60 / width);
      const labelled = marks.filter(
        ({ at }, index) => (marks[index + 1]?.at.getTime() ?? Infinity) - at.getTime() > apart,
      );
      return {
        ...timeMargin,
        height: 220,
        marginTop: 44,
        marginRight: 34,
        x: { ...timeAxis(width), domain },
        y: {
          domain: [0, highest],
          nice: true,
          grid: true,
          ticks: 4,
          label: 'Failed or unused (%)',
          labelArrow: false,
          labelOffset: 48,
        },
        marks: [
          Plot.ruleX(marks, { x: 'at', strokeOpacity: 0.45, strokeDasharray: '2 3', title: 'label' }),
          Plot.text(labelled, { x: 'at', text: 'label', frameAnchor: 'top', dy: -14, fill: 'var(--muted)' }),
          series.map(({ arm, points }) => [
            Plot.lineY(points, { x: 'at', y: 'percent', ...armLine(arm, arms) }),
            Plot.dot(points, {
              x: 'at',
              y: 'percent',
              r: 2.5,
              stroke: armColour(arm, arms),
              fill: ({ row }: Point) => (row.total < fewestForShare ? 'var(--card)' : armColour(arm, arms)),
              title: ({ row }: Point) => `${arm}: ${count(lost(row))} of ${counted(row.total, 'connection')}`,
            }),
          ]),
        ],
        color: { type: 'identity' },
      };
    },
    isAlone ? 'whole' : 'half',
  );
  return h('div', h('h3', title), figure);
}

export function failuresCard({ lately, attempt, stages }: FailuresData): Child {
  const rows = [...lately.rows, ...(attempt?.rows ?? [])];
  if (rows.length === 0) return null;
  // An arm's colour goes by its place among the arms, so these must be the same as in the Stages card.
  const staged = stages.flatMap(({ percents }) => Object.keys(percents));
  const arms = [...new Set([...rows.map(({ arm }) => arm), ...staged])].sort(controlFirst);
  const cells = (row: Row): Child[] => [
    moment(row.start),
    String(row.stage),
    row.arm,
    count(row.total),
    count(row.failed),
    row.unused === null ? none : count(row.unused),
  ];
  const headings = ['Period', 'Stage', 'Arm', '#Connections', '#Failed', '#No request'];
  const numbers = h(
    'div',
    table('Failures lately', headings, lately.rows.toReversed().map(cells)),
    attempt && table('Failures in this attempt', headings, attempt.rows.toReversed().map(cells)),
  );
  const note = `Connections that failed the handshake or sent no request, with a point for each stage in a period. Scanners and spare connections do that in every arm, so compare the arms. A hollow dot stands for fewer than ${fewestForShare} connections.`;
  return card(
    { title: 'Failures over time', note, numbers, sql: [lately.sql, ...(attempt ? [attempt.sql] : [])] },
    armLegend(arms),
    h(
      attempt ? 'div.pair' : 'div',
      plot('Lately, by the minute', lately, stages, arms, !attempt),
      attempt && plot(`This attempt, in periods of ${span(attempt.step_ms)}`, attempt, stages, arms, false),
    ),
  );
}
