import * as Plot from '@observablehq/plot';
import type { AvailabilityRow, CertificateRow, FailedPage, ProbesData, VisitsRow } from '../views/monitor.ts';
import { chart, timeAxis, timeMargin } from './charts.ts';
import { type Child, h, link, set, surface } from './dom.ts';
import { amount, count, counted, moment, ms, named, none, share, span } from './format.ts';
import { badge, card, empty, type Section, section, table } from './parts.ts';

const labelOf = ({ region, journey }: Pick<AvailabilityRow, 'region' | 'journey'>): string =>
  `${named(region)} · ${named(journey)}`;

function timeline({ visits, availability, step_ms, now }: ProbesData): Child {
  const rows = visits.rows.map((row) => ({
    ...row,
    from: new Date(row.start),
    to: new Date(Date.parse(row.start) + step_ms),
  }));
  const domain = [rows[0]!.from, rows.at(-1)!.to];
  const byLabel = Map.groupBy(rows, labelOf);
  const title = (row: VisitsRow): string =>
    `${moment(row.start)}: ${row.failed} of ${counted(row.visits, 'visit')} failed; median load ${ms(row.load_p50_ms)}`;
  const strips = availability.rows.map((total, index) => {
    const own = byLabel.get(labelOf(total)) ?? [];
    const isLast = index === availability.rows.length - 1;
    // One scale for each journey, so that regions can be compared.
    const loads = rows.flatMap(({ journey, load_p50_ms }) => (journey === total.journey ? (load_p50_ms ?? []) : []));
    const top = Math.max(1, ...loads);
    const failed = own.filter((row) => row.failed > 0);
    const strip = chart(
      `${labelOf(total)}: ${total.failed} of ${counted(total.visits, 'visit')} failed`,
      (width) => ({
        height: 54 + (isLast ? timeMargin.marginBottom : 6),
        marginTop: 8,
        marginBottom: isLast ? timeMargin.marginBottom : 6,
        marginLeft: 66,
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
    const about = `${counted(total.visits, 'visit')}, the last ${span(Math.max(0, Date.parse(now) - Date.parse(total.last_visit)))} ago`;
    const standing = badge(
      total.failed === 0 ? 'good' : total.percent_high < 99 ? 'bad' : 'warn',
      share(total.visits - total.failed, total.visits),
    );
    return h('div.strip', h('div', h('h3', labelOf(total)), h('p.note', standing, ' ', about)), strip);
  });
  const numbers = table(
    'Availability',
    ['Region', 'Journey', '#Visits', '#Failed', '#Succeeded', '#95% interval'],
    availability.rows.map((row) => [
      named(row.region),
      named(row.journey),
      count(row.visits),
      count(row.failed),
      share(row.visits - row.failed, row.visits),
      `${amount(row.percent_low)} to ${amount(row.percent_high)}%`,
    ]),
  );
  const note = `Each bar is ${span(step_ms)}: its height is the median time that a visit’s pages took to load. ✕ marks a period with a failed visit, and a gap one with no visit.`;
  return card({ title: 'Regions × journeys', note, numbers, sql: visits.sql }, strips);
}

function failure(page: FailedPage): HTMLElement {
  const url = page.screenshot && surface.screenshotUrl(page.screenshot);
  const image = url && set(h('img'), { src: url, alt: `The page when ${labelOf(page)} failed` });
  const where = [page.browser, page.arm, page.page_index !== null && `page ${page.page_index + 1}`]
    .filter(Boolean)
    .join(', ');
  return h(
    'li',
    url && image ? (surface.isLive ? link(url, image) : image) : null,
    h('h3', labelOf(page)),
    h('p', page.error ?? 'No error was recorded.'),
    h(
      'p.note',
      `${moment(page.time)} · ${where}`,
      page.url && h('span.line', page.url),
      !url && h('span.line', 'No screenshot on this machine.'),
    ),
  );
}

function probeCards(data: ProbesData | null): Child {
  if (!data || data.visits.rows.length === 0) {
    return card(
      { title: 'Regions × journeys' },
      empty('No probe has reported in this range.', 'Start one with: firstflight probe --region NAME'),
    );
  }
  const { rows, sql } = data.failures;
  return [
    timeline(data),
    card(
      { title: 'Latest failures', sql },
      rows.length > 0 ? h('ul.failures', rows.map(failure)) : empty('No visit failed in this range.'),
    ),
  ];
}

function certificate({ name, arms, origin, summary }: CertificateRow, now: number): Child[] {
  if (!summary) return [h('b', name), badge('warn', 'unreadable here'), none, arms.join(', '), none, none];
  const [from, to] = [Date.parse(summary.not_before), Date.parse(summary.not_after)];
  // Lifetimes run from six days to a year. Renewal is usually due with a third left.
  const left = (to - now) / (to - from);
  const [tone, words] =
    now < from
      ? (['bad', 'not yet valid'] as const)
      : left <= 0
        ? (['bad', `expired ${span(now - to)} ago`] as const)
        : ([left < 0.1 ? 'bad' : left < 0.25 ? 'warn' : 'good', `${span(to - now)} left`] as const);
  return [
    [h('b', name), h('span.note.line', origin === 'edge' ? 'as served' : 'from its file')],
    [badge(tone, words), h('span.note.line', moment(summary.not_after))],
    summary.key_type,
    arms.join(', '),
    [
      summary.names.slice(0, 3).join(', '),
      summary.names.length > 3 && ` and ${summary.names.length - 3} more`,
      h('span.note.line', `by ${summary.issuer}`),
    ],
    `${count(summary.chain_bytes)} B`,
  ];
}

export const monitorSections: Section[] = [
  section('probes', 'Regions × journeys', probeCards),
  section('certificates', 'Certificates', ({ rows, now }) =>
    card(
      {
        title: 'Certificates',
        note: 'Each on its own: an expiring RSA fallback can hide behind a healthy ECDSA certificate.',
      },
      table(
        'Certificates',
        ['Name', 'Expiry', 'Key', 'Arms', 'Issued for', '#Chain'],
        rows.map((row) => certificate(row, Date.parse(now))),
      ),
    ),
  ),
];
