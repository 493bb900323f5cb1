import * as Plot from '@observablehq/plot';
import type { StageRow, StagesData } from '../views/rollout.ts';
import { armColour, armLegend, armLine, chart, timeAxis, timeMargin } from './charts.ts';
import { type Child, h, set } from './dom.ts';
import { moment, none, span } from './format.ts';
import { badge, bullets, card, empty, table } from './parts.ts';

const isStop = ({ cause }: StageRow): boolean => cause === 'rollback' || cause === 'abort';

function steps({ arm, planned, now }: StagesData, attempt: readonly StageRow[], current: StageRow): HTMLElement {
  const percentOf = ({ percents }: StageRow): number => percents[arm] ?? 0;
  const [present, run] = [percentOf(current), attempt.map(percentOf)];
  const highest = Math.max(present, ...run);
  const items = [...new Set([...planned, present, highest])]
    .sort((a, b) => a - b)
    .map((percent) => {
      const passed = run.includes(percent) ? 'done' : 'skipped';
      const state = percent === present ? 'current' : percent <= highest ? passed : 'planned';
      const others =
        percent === highest
          ? 'stopped here'
          : state === 'planned' && present === 0 && highest > 0
            ? 'not reached'
            : state;
      const words =
        state === 'current' ? `now, ${span(Math.max(0, Date.parse(now) - Date.parse(current.time)))}` : others;
      return set(h(`li.${state}`, h('b', `${percent}%`), h('span', words)), {
        'aria-current': state === 'current' && 'step',
      });
    });
  return h('ol.steps', items);
}

export function stagesCard(data: StagesData): Child {
  const { history, since, now } = data;
  const current = history.rows.find((stage) => stage.in_force);
  if (!current)
    return card(
      { title: 'Stages' },
      empty('No stage is recorded yet.', 'The first appears once the edge has started.'),
    );
  const isEarlier = (stage: StageRow): boolean =>
    stage !== current && since !== null && Date.parse(stage.time) < Date.parse(since);
  const splits = history.rows.filter(({ cause }) => cause !== 'served');
  const arms = [...new Set(splits.flatMap(({ percents }) => Object.keys(percents)))]
    .filter((arm) => arm !== 'control')
    .sort();
  const lineOf = (arm: string): { at: Date; percent: number; cause: string }[] =>
    [...splits, { ...current, time: now }].map(({ time, percents, cause }) => ({
      at: new Date(time),
      percent: percents[arm] ?? 0,
      cause,
    }));
  const earlier = splits.some(isEarlier) ? [{ from: new Date(splits[0]!.time), to: new Date(since!) }] : [];
  const numbers = table(
    'Stages',
    ['Began', 'Attempt', ...arms.map((arm) => `#${arm}`), 'Cause', 'By', 'Reasons'],
    history.rows
      .toReversed()
      .map((stage) => [
        moment(stage.time),
        isEarlier(stage) ? 'earlier' : 'this one',
        ...arms.map((arm) => `${stage.percents[arm] ?? 0}%`),
        stage.cause,
        stage.actor || none,
        stage.reasons.join(' ') || none,
      ]),
  );
  const course = arms.map(
    (arm) => `${arm} went through ${splits.map(({ percents }) => `${percents[arm] ?? 0}%`).join(', ')}`,
  );
  return card(
    {
      title: 'Stages',
      note: `The share of clients in ${data.arm}${earlier.length > 0 ? ', in this attempt. Earlier attempts are shaded' : ''}.`,
      numbers,
      sql: history.sql,
    },
    steps(
      data,
      splits.filter((stage) => !isEarlier(stage)),
      current,
    ),
    isStop(current) &&
      h(
        'div.alert',
        h('p', badge('bad', current.cause), ` by ${current.actor} at ${moment(current.time)}`),
        current.reasons.length > 0 && h('details', h('summary', 'The reasons then'), bullets(current.reasons)),
      ),
    arms.length > 1 && armLegend(arms, (arm) => `${current.percents[arm] ?? 0}%`),
    chart(course.join('; '), (width) => ({
      ...timeMargin,
      height: 190,
      x: timeAxis(width),
      y: { domain: [0, 100], grid: true, ticks: 4, label: 'Clients in the arm (%)', labelArrow: false },
      marks: [
        Plot.rectX(earlier, { x1: 'from', x2: 'to', fill: 'var(--muted)', fillOpacity: 0.13 }),
        arms.map((arm) => [
          Plot.lineY(lineOf(arm), { x: 'at', y: 'percent', curve: 'step-after', ...armLine(arm, arms) }),
          Plot.dot(lineOf(arm).slice(0, -1), {
            x: 'at',
            y: 'percent',
            fill: armColour(arm, arms),
            r: 3.5,
            title: 'cause',
          }),
        ]),
        Plot.dot(splits.filter(isStop), {
          x: ({ time }: StageRow) => new Date(time),
          y: 0,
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
