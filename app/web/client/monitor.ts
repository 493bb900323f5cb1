import * as Plot from '@observablehq/plot';
import type { ViewData } from '../views/index.ts';
import type { ProbesData, JourneyState, VisitsRow, Watched } from '../views/monitor.ts';
import { certificatesCard } from './certificates.ts';
import { chart, timeAxis, timeMargin } from './charts.ts';
import { type Child, h, link, surface } from './dom.ts';
import { amount, count, counted, moment, ms, named, share, span } from './format.ts';
import { badge, card, command, empty, rangeNote, type Section, section, table } from './parts.ts';
import { failureItem, watchedLabel } from './visit.ts';

/** A link to the errors of one site, region and journey, in the range that the page has. */
function toErrors({ target, region, journey }: Watched): HTMLElement {
  if (!surface.isLive) return link('#failures', 'See the errors');
  const search = new URLSearchParams(location.search);
  for (const [name, value] of Object.entries({ target, region, journey })) if (value) search.set(name, value);
  return link(`?${search}#failures`, 'See the errors');
}

const states = { failing: 'bad', silent: 'warn', passing: 'good', idle: 'plain' } as const;

function standing(row: JourneyState, atMs: number): Child[] {
  const { state, last_visit, failing } = row;
  const where = failing.map(({ browser, arm, failed_in_a_row }) =>
    `${[browser, arm].filter(Boolean).join(', ')}: the last ${count(failed_in_a_row)}`.replace(/^: t/, 'T'),
  );
  const detail = {
    failing: [h('span.line', failing[0]?.error), h('span.note', `${where.join('; ')} failed. `), toErrors(row)],
    silent: 'Nothing is known about the site from here. Check that this agent runs and reaches the collector.',
    passing: null,
    idle: 'No agent is expected to repeat this.',
  }[state];
  return [
    badge(states[state], state),
    h('b', watchedLabel(row)),
    last_visit ? `${span(Math.max(0, atMs - Date.parse(last_visit)))} ago` : 'not in a week',
    detail,
  ];
}

function nowCard({ at, is_now, rows }: ViewData<'probes-now'>): Child {
  const title = is_now ? 'Now' : `At ${moment(at)}`;
  const note = 'By the latest visit in each browser and arm.';
  const cells = rows.map((row) => standing(row, Date.parse(at)));
  return (
    rows.length > 0 &&
    card(
      { title, note },
      table(title, ['State', 'Region · journey · site', 'Last visit', 'Details'], cells, { stacks: true }),
    )
  );
}

function timeline({ visits, availability, step_ms, to }: ProbesData): Child {
  const rows = visits.rows.map((row) => ({
    ...row,
    from: new Date(row.start),
    to: new Date(Date.parse(row.start) + step_ms),
  }));
  const domain = [rows[0]!.from, new Date(Math.max(rows.at(-1)!.to.getTime(), Date.parse(to)))];
  const byLabel = Map.groupBy(rows, watchedLabel);
  const title = (row: VisitsRow): string =>
    `${moment(row.start)}: ${row.failed} of ${counted(row.visits, 'visit')} failed; median load ${ms(row.load_p50_ms)}`;
  const strips = availability.rows.map((total, index) => {
    const own = byLabel.get(watchedLabel(total)) ?? [];
    const isLast = index === availability.rows.length - 1;
    // One scale for each journey, so that regions can be compared.
    const loads = rows.flatMap(({ journey, target, load_p50_ms }) =>
      journey === total.journey && target === total.target ? (load_p50_ms ?? []) : [],
    );
    const top = Math.max(1, ...loads);
    const failed = own.filter((row) => row.failed > 0);
    const strip = chart(
      `${watchedLabel(total)}: ${total.failed} of ${counted(total.visits, 'visit')} failed`,
      (width) => ({
        height: 54 + (isLast ? timeMargin.marginBottom : 6),
        marginTop: 8,
        marginBottom: isLast ? timeMargin.marginBottom : 6,
        marginLeft: 66,
        marginRight: 20,
        x: { ...timeAxis(width), domain, axis: isLast ? 'bottom' : null },
        y: { domain: [0, top], ticks: loads.length > 0 ? [0, top] : [], tickFormat: ms, label: null, tickSize: 0 },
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
            y2: top,
            fill: 'var(--slower)',
            fillOpacity: 0.85,
            insetLeft: 0.75,
            insetRight: 0.75,
            title,
          }),
          Plot.text(failed, {
            x: (row: (typeof rows)[number]) => new Date(row.from.getTime() + step_ms / 2),
            y: top / 2,
            text: () => '✕',
            fill: 'var(--card)',
            fontSize: 9,
            pointerEvents: 'none',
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
      h('div', h('h3', watchedLabel(total)), h('p.note', about, ' ', total.failed > 0 && toErrors(total))),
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
  const note = `Each bar is ${span(step_ms)}: its height is the median time that a visit’s pages took to load. ✕ marks a period with a failed visit, and a gap one with no visit.`;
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
  section('certificates', 'Certificates', certificatesCard),
  section('probes', 'Over time', probeCards),
];
