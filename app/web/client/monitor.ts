import * as Plot from '@observablehq/plot';
import type { ProbesData, VisitsRow } from '../views/monitor.ts';
import { certificatesCard } from './certificates.ts';
import { chart, timeAxis, timeMargin } from './charts.ts';
import { type Child, h } from './dom.ts';
import { amount, count, counted, moment, ms, named, share, span } from './format.ts';
import { nowCard, siteCertificatesCard, toErrors } from './monitor-now.ts';
import { card, command, empty, rangeNote, type Section, section, table } from './parts.ts';
import { failureItem, journeyLabel } from './visit.ts';

/** The depth of the lane for failures, under a lane of height 1 for the load times. */
const failureLane = 0.6;

function timeline({ visits, availability, step_ms, to }: ProbesData): Child {
  const rows = visits.rows.map((row) => ({
    ...row,
    from: new Date(row.start),
    to: new Date(Date.parse(row.start) + step_ms),
  }));
  const domain = [rows[0]!.from, new Date(Math.max(rows.at(-1)!.to.getTime(), Date.parse(to)))];
  const byLabel = Map.groupBy(rows, journeyLabel);
  const title = (row: VisitsRow): string =>
    `${moment(row.start)}: ${row.failed} of ${counted(row.visits, 'visit')} failed; median load ${ms(row.load_p50_ms)}`;
  const strips = availability.rows.map((total, index) => {
    const own = byLabel.get(journeyLabel(total)) ?? [];
    const isLast = index === availability.rows.length - 1;
    // One scale for each journey, so that regions can be compared.
    const loads = rows.flatMap(({ journey, target, load_p50_ms }) =>
      journey === total.journey && target === total.target ? (load_p50_ms ?? []) : [],
    );
    const top = Math.max(1, ...loads);
    const failed = own.filter((row) => row.failed > 0);
    // One failure among hundreds must still show.
    const depth = (row: VisitsRow): number => -top * failureLane * Math.max(0.1, row.failed / row.visits);
    const strip = chart(
      `${journeyLabel(total)}: ${total.failed} of ${counted(total.visits, 'visit')} failed`,
      (width) => ({
        height: 78 + (isLast ? timeMargin.marginBottom : 6),
        marginTop: 8,
        marginBottom: isLast ? timeMargin.marginBottom : 6,
        marginLeft: 66,
        marginRight: 20,
        x: { ...timeAxis(width), domain, axis: isLast ? 'bottom' : null },
        y: {
          domain: [-top * failureLane, top],
          ticks: [...(failed.length > 0 ? [-top * failureLane] : []), 0, ...(loads.length > 0 ? [top] : [])],
          tickFormat: (value: number) => (value < 0 ? 'all failed' : value === 0 ? '0' : ms(value)),
          label: null,
          tickSize: 0,
        },
        marks: [
          Plot.ruleY([0], { strokeOpacity: 0.2 }),
          Plot.rectY(own, {
            x1: 'from',
            x2: 'to',
            y2: 'load_p50_ms',
            y1: 0,
            fill: 'var(--treatment)',
            fillOpacity: 0.6,
            insetLeft: 0.75,
            insetRight: 0.75,
            title,
          }),
          Plot.rectY(failed, {
            x1: 'from',
            x2: 'to',
            y1: 0,
            y2: depth,
            fill: 'var(--slower)',
            fillOpacity: 0.85,
            insetLeft: 0.75,
            insetRight: 0.75,
            title,
          }),
        ],
      }),
      'strip',
    );
    const about = total.too_small
      ? `${count(total.failed)} of ${counted(total.visits, 'visit')} failed: too few for a rate`
      : `${share(total.visits - total.failed, total.visits)} of ${counted(total.visits, 'visit')} succeeded`;
    return h(
      'div.strip',
      h('div', h('h3', journeyLabel(total)), h('p.note', about, ' ', total.failed > 0 && toErrors(total))),
      strip,
    );
  });
  const numbers = table(
    'Availability',
    ['Site', 'Region', 'Journey', '#Visits', '#Failed', '#Succeeded', '#95% interval'],
    availability.rows.map((row) => [
      named(row.target),
      named(row.region),
      named(row.journey),
      count(row.visits),
      count(row.failed),
      share(row.visits - row.failed, row.visits),
      `${amount(row.percent_low)} to ${amount(row.percent_high)}%`,
    ]),
  );
  const note = `Each bar is ${span(step_ms)}. Above the line is the median time that a visit’s pages took to load, and below it the share of visits that failed. A gap is a period with no visit.`;
  return card({ title: 'Over time', note, numbers, sql: visits.sql }, strips);
}

function probeCards(data: ProbesData | null): Child {
  if (!data || data.visits.rows.length === 0) {
    return card(
      { title: 'Over time' },
      empty('No probe has reported in this range.', command('firstflight probe --region NAME')),
    );
  }
  const { rows, sql } = data.failures;
  const hidden = (rows[0]?.kinds ?? 0) - rows.length;
  const note = `Grouped by their error.${hidden > 0 ? ` ${counted(hidden, 'more error')} can be seen by narrowing the filters.` : ''}`;
  return [
    rangeNote(data),
    timeline(data),
    card(
      { title: 'Failures', id: 'failures', note, sql },
      rows.length > 0 ? h('ul.failures', rows.map(failureItem)) : empty('No visit failed in this range.'),
    ),
  ];
}

export const monitorSections: Section[] = [
  section('probes-now', 'Now', nowCard),
  section('probes-now', 'Certificates that agents see', siteCertificatesCard),
  section('certificates', 'Certificates of the edge', certificatesCard),
  section('probes', 'Over time', probeCards),
];
