// The Compare page's cards that count every handshake: distributions, their course, and outcomes.
import * as Plot from '@observablehq/plot';
import type { TrafficData } from '../views/compare.ts';
import { armColour, armLegend, armLine, chart, controlFirst, narrowWidth, timeAxis, timeMargin } from './charts.ts';
import { type Child, h } from './dom.ts';
import { count, counted, fewestFor, fewestForShare, moment, ms, named, sentence, share, span, sum } from './format.ts';
import { card, empty, rangeNote, table } from './parts.ts';

const kindOf = ({ handshakes }: TrafficData): string =>
  handshakes === 'all' ? 'handshakes' : `${handshakes} handshakes`;

type Timed = Record<keyof typeof fewestFor | 'handshakes', number>;
const quantileOf = (row: Timed, name: keyof typeof fewestFor): string =>
  row.handshakes < fewestFor[name] ? 'too few' : ms(row[name]);

function summaryOf(row: Timed): string {
  if (row.handshakes < fewestFor.p50_ms) return `only ${counted(row.handshakes, 'handshake')}: too few for a median`;
  return `median ${ms(row.p50_ms)}, ${row.handshakes < fewestFor.p95_ms ? 'too few for p95' : `p95 ${ms(row.p95_ms)}`}`;
}

function distributionCards(data: TrafficData): Child {
  const arms = data.distribution.rows.toSorted((a, b) => controlFirst(a.arm, b.arm));
  if (arms.length === 0) {
    const isUnknown = data.outcomes.rows.some(({ outcome, resumed }) => outcome === 'ok' && resumed === null);
    const hint = isUnknown
      ? 'This edge cannot tell full handshakes from resumed ones. Choose all handshakes.'
      : 'Widen the range, or clear a filter.';
    return card({ title: 'Distribution' }, empty(`No ${kindOf(data)} match.`, hint));
  }
  // Few handshakes in fine bins would show noise as shape.
  const fewest = Math.min(...arms.map(({ handshakes }) => handshakes));
  const merged = fewest < 1000 ? 6 : fewest < 20_000 ? 4 : fewest < 2e6 ? 3 : 1;
  const series = arms.map(({ arm, bins }) => {
    let below = 0;
    const cumulative = [
      { at: bins[0]!.from_ms, percent: 0 },
      ...bins.map((bin) => ({ at: bin.to_ms, percent: (below += 100 * bin.share) })),
    ];
    const groups = Map.groupBy(bins, (bin) => Math.floor(Math.round(25 * Math.log(bin.from_ms * 1000)) / merged));
    const middle = (group: number): number => Math.exp(((group + 0.5) * merged) / 25) / 1000;
    const keys = [...groups.keys()];
    const density = [keys[0]! - 1, ...keys, keys.at(-1)! + 1].map((group) => ({
      at: middle(group),
      percent: 100 * sum(groups.get(group)?.map((bin) => bin.share) ?? []),
    }));
    return { arm, cumulative, density };
  });
  const reached = (percent: number): number[] =>
    series.map(({ cumulative }) => cumulative.find((point) => point.percent >= percent)!.at);
  const domain = [Math.min(...reached(0.1)) / 1.3, Math.max(...reached(99.8)) * 1.3] as const;
  const roundTimes = [0.1, 1, 10, 100, 1000, 10_000]
    .flatMap((decade) => [decade, 2 * decade, 5 * decade])
    .filter((time) => time >= domain[0] && time <= domain[1]);
  const x = { type: 'log', domain } as const;
  const axis = (width: number): Plot.Markish => {
    const fitting = roundTimes.filter((time) => roundTimes.length * 44 < width || /^(0\.)?1/.test(String(time)));
    const ticks =
      fitting.length >= 2 ? fitting : domain.map((end, index) => Number((end * (index ? 0.9 : 1.1)).toPrecision(2)));
    return Plot.axisX(ticks, {
      text: String,
      label: 'Handshake time (ms, log scale)',
      labelAnchor: 'center',
      labelArrow: false,
    });
  };
  const summaries = new Map(arms.map((each) => [each.arm, summaryOf(each)]));
  const description = [...summaries].map(([arm, summary]) => `${arm}: ${summary}`).join('; ');
  const numbers = (): HTMLElement =>
    table(
      'Distribution',
      ['Arm', '#Handshakes', '#Median', '#p95'],
      arms.map((each) => [each.arm, count(each.handshakes), quantileOf(each, 'p50_ms'), quantileOf(each, 'p95_ms')]),
    );
  const pairing = data.is_paired
    ? 'Only stages with both arms, weighted alike in each.'
    : 'No stage here has both arms, so this is no comparison.';
  const reading =
    fewest < fewestFor.p95_ms || !data.is_paired
      ? 'These are too few, or too unlike, for the curves to say which arm is the faster.'
      : 'Further left is sooner. Only the intervals below say whether a gap is more than chance.';
  const common = { half: true, sql: data.distribution.sql };
  return [
    card(
      {
        ...common,
        title: 'Distribution',
        note: `${sentence(counted(sum(arms.map((each) => each.handshakes)), kindOf(data).slice(0, -1)))} ${pairing}`,
        numbers: numbers(),
      },
      armLegend([...summaries.keys()], (arm) => summaries.get(arm)!),
      chart(
        `Distribution of handshake times. ${description}`,
        (width) => ({
          height: 260,
          x,
          y: { grid: true, label: 'Handshakes in each bin (%)', labelArrow: false, ticks: 5 },
          marks: [
            axis(width),
            series.map(({ arm, density }) => [
              Plot.areaY(density, {
                x: 'at',
                y: 'percent',
                curve: 'monotone-x',
                fill: armColour(arm),
                fillOpacity: arm === 'control' ? 0.05 : 0.16,
                clip: true,
              }),
              Plot.lineY(density, { x: 'at', y: 'percent', curve: 'monotone-x', ...armLine(arm), clip: true }),
            ]),
          ],
        }),
        'half',
      ),
    ),
    card(
      {
        ...common,
        title: 'Cumulative',
        note: `The share of ${kindOf(data)} done within a time. ${reading}`,
        numbers: numbers(),
      },
      armLegend([...summaries.keys()]),
      chart(
        `Cumulative handshake times. ${description}`,
        (width) => ({
          height: 260,
          x,
          y: { domain: [0, 100], grid: true, ticks: [0, 25, 50, 75, 95], label: 'Finished (%)', labelArrow: false },
          marks: [
            axis(width),
            series.map(({ arm, cumulative }) =>
              Plot.lineY(cumulative, { x: 'at', y: 'percent', ...armLine(arm), clip: true }),
            ),
          ],
        }),
        'half',
      ),
    ),
  ];
}

function courseCard(data: TrafficData): Child {
  const { rows, sql } = data.course;
  const arms = [...Map.groupBy(rows, ({ arm }) => arm)].sort(([a], [b]) => controlFirst(a, b));
  const starts = [...new Set(rows.map(({ start }) => Date.parse(start)))];
  const periods = Array.from(
    { length: (starts.at(-1)! - starts[0]!) / data.step_ms + 1 },
    (_, index) => starts[0]! + index * data.step_ms,
  );
  const plot = (quantile: keyof typeof fewestFor, name: string): HTMLElement => {
    // NaN breaks the line, where joining its neighbours would invent a value.
    const series = arms.map(([arm, own]) => {
      const values = new Map(
        own.filter((row) => row.handshakes >= fewestFor[quantile]).map((row) => [Date.parse(row.start), row[quantile]]),
      );
      return { arm, points: periods.map((start) => ({ at: new Date(start), time: values.get(start) ?? NaN })) };
    });
    if (!series.some(({ points }) => points.some(({ time }) => time >= 0)))
      return empty(`No period has enough handshakes for a ${name}.`);
    return chart(
      `The ${name} over time in each arm`,
      (width) => ({
        ...timeMargin,
        height: width < narrowWidth ? 200 : 230,
        x: timeAxis(width),
        y: { grid: true, zero: true, nice: true, ticks: 5, label: `${name} (ms)`, labelArrow: false },
        marks: series.flatMap(({ arm, points }) => [
          Plot.lineY(points, { x: 'at', y: 'time', ...armLine(arm) }),
          Plot.dot(points, {
            x: 'at',
            y: 'time',
            r: 2,
            fill: armColour(arm),
            title: ({ time }: { time: number }) => `${arm}: ${ms(time)}`,
          }),
        ]),
      }),
      'half',
    );
  };
  const numbers = table(
    'Over time',
    ['Period', 'Arm', '#Handshakes', '#Median', '#p95'],
    rows.map((row) => [
      moment(row.start),
      row.arm,
      count(row.handshakes),
      quantileOf(row, 'p50_ms'),
      quantileOf(row, 'p95_ms'),
    ]),
  );
  const note = `In periods of ${span(data.step_ms)}. Those with too few handshakes are left blank.`;
  return (
    rows.length > 0 &&
    card(
      { title: 'Over time', note, numbers, sql },
      armLegend(arms.map(([arm]) => arm)),
      h('div.pair', plot('p50_ms', 'Median'), plot('p95_ms', 'p95')),
    )
  );
}

function outcomesCard({ outcomes }: TrafficData): Child {
  const parts = outcomes.rows
    .toSorted((a, b) => b.outcome.localeCompare(a.outcome))
    .flatMap(({ arm, outcome, resumed, failure_reason, total, unused, uncounted }) => {
      if (outcome === 'failed') return [{ arm, label: `Failed: ${named(failure_reason)}`, total }];
      const handshake = resumed === null ? 'Completed' : resumed ? 'Resumed' : 'Full handshake';
      return [
        { arm, label: `${handshake}, with a request`, total: total - unused - uncounted },
        { arm, label: 'Completed, but no request followed', total: unused },
        { arm, label: 'Completed; whether a request followed was not kept', total: uncounted },
      ].filter((part) => part.total > 0);
    });
  const arms = [...new Set(parts.map(({ arm }) => arm))].sort(controlFirst);
  const total = (arm: string, own: typeof parts): number =>
    sum(own.filter((part) => part.arm === arm).map((part) => part.total));
  const shareOf = (arm: string, own: typeof parts): string =>
    total(arm, parts) < fewestForShare ? 'too few' : share(total(arm, own), total(arm, parts));
  const rows = [...Map.groupBy(parts, ({ label }) => label), ['All', parts] as const].map(([label, own]) => [
    label,
    ...arms.flatMap((arm) => [count(total(arm, own)), shareOf(arm, own)]),
  ]);
  const note = 'Connections, pooled over stages. One client that retries can fill a row: the guardrails count clients.';
  const headings = ['Outcome', ...arms.flatMap((arm) => [`#${arm}`, '#Share'])];
  return arms.length > 0 && card({ title: 'Outcomes', note, sql: outcomes.sql }, table('Outcomes', headings, rows));
}

export function trafficCards(data: TrafficData | null): Child {
  if (!data)
    return card(
      { title: 'Distribution' },
      empty('No connections in this range.', 'They appear here within seconds of reaching the edge.'),
    );
  const about = [
    data.origin === 'rollups' && 'It is cut to whole hours, since it is read from the rollups.',
    data.source === 'probe' && 'The times below are the edge’s, for the connections of all probes together.',
  ];
  return [
    rangeNote(data, about.filter(Boolean).join(' ')),
    distributionCards(data),
    courseCard(data),
    outcomesCard(data),
  ];
}
