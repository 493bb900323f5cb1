// The state of each journey and each monitored certificate, the worst first.
import type { JourneyKey } from '../views/failed-visits.ts';
import type { JourneySeries, JourneyState, ProbesNow, ProbeState, SiteCertificate } from '../views/monitor-now.ts';
import { expiryCell } from './certificates.ts';
import { type Child, h, link, surface } from './dom.ts';
import { count, moment, none, sentence, span } from './format.ts';
import { badge, card, command, table, type Tone } from './parts.ts';
import { conditionsLabel, journeyLabel } from './visit.ts';

const tones: Readonly<Record<ProbeState, Tone>> = {
  failing: 'bad',
  expiring: 'warn',
  silent: 'warn',
  unknown: 'plain',
  passing: 'good',
  idle: 'plain',
};
const checkTheAgent = 'Check that the agent runs, reaches the collector, and has the right time.';

const ago = (time: string, at: string): string => `${span(Math.max(0, Date.parse(at) - Date.parse(time)))} ago`;

/** A link to the errors of one site, region and journey, in the range that the page has. */
export function toErrors({ target, region, journey }: JourneyKey): HTMLElement {
  if (!surface.isLive) return link('#failures', 'See the errors');
  const search = new URLSearchParams(location.search);
  for (const [name, value] of Object.entries({ target, region, journey })) if (value) search.set(name, value);
  return link(`?${search}#failures`, 'See the errors');
}

function seriesLabel(series: JourneySeries, all: readonly JourneySeries[]): string {
  const hasSeveral = new Set(all.flatMap(({ agent }) => agent ?? [])).size > 1;
  const by = series.is_run ? 'single run' : hasSeveral && series.agent;
  return `${conditionsLabel(series)}${by ? ` (${by})` : ''}`;
}

function details(row: JourneyState, at: string): Child {
  const { state, series, failing } = row;
  if (series.length === 0) return `This region is in monitor.regions, and sends nothing. ${checkTheAgent}`;
  if (state === 'idle') return h('span.note', 'No agent is expected to repeat this.');
  const label = (one: JourneySeries): string => seriesLabel(one, series);
  const failures = [...Map.groupBy(failing, ({ error }) => error)].map(([error, own]) => {
    const where = own.map(
      (one) => `${label(one)}: the last ${one.failed_in_a_row === 1 ? 'visit' : count(one.failed_in_a_row)} failed`,
    );
    return [h('span.line', error), h('span.note.line', `${where.join('; ')}.`)];
  });
  const silent = series.filter((one) => one.state === 'silent');
  const silences = silent.map((one) =>
    h(
      'span.line',
      `${label(one)}: last heard ${ago(one.last, at)}`,
      one.failed_in_a_row > 0 && `, failing with “${one.error}”`,
    ),
  );
  const passed = series.filter((one) => one.state === 'passing' || one.state === 'unknown').map(label);
  return [
    failures,
    silences,
    silent.length > 0 && h('span.note.line', checkTheAgent),
    passed.length > 0 && h('span.note.line', state === 'passing' ? '' : 'Last passed in ', passed.join('; ')),
    series.some((one) => one.failed_in_a_row > 0) && toErrors(row),
  ];
}

function journeyCells(row: JourneyState, at: string): Child[] {
  const last = row.last_visit ? ago(row.last_visit, at) : 'not in a week';
  return [badge(tones[row.state], row.state), h('b', journeyLabel(row)), last, details(row, at)];
}

function siteLabel({ target, arm, address }: SiteCertificate): string {
  return `${target.replace(/^https:\/\//, '')}${arm ? ` (${arm})` : address ? ` at ${address}` : ''}`;
}

const toneOf = ({ state, served }: SiteCertificate): Tone =>
  (state === 'expiring' && served?.expiry.level) || tones[state];

/** The row of a bad chain. It is listed among the journeys, because those pass with the site's other chain. */
function alarmCells(row: SiteCertificate, at: string): Child[] {
  const label = [row.regions.join(', '), `${row.key.toUpperCase()} certificate`, siteLabel(row)].join(' · ');
  return [
    badge(toneOf(row), row.state),
    h('b', label),
    ago(row.last_check, at),
    [h('span.line', sentence(row.problem ?? row.served?.expiry.words ?? '')), link('#sites', 'See the certificates')],
  ];
}

export function nowCard({ at, is_now, is_collector_down, rows, certificates }: ProbesNow): Child {
  const title = is_now ? 'Now' : `At ${moment(at)}`;
  const note = 'By the latest visit of each agent, in each browser, network, device and arm. The worst one counts.';
  const alarms = certificates.filter(({ state }) => state === 'failing' || state === 'expiring');
  const cells = [
    ...rows.filter(({ state }) => state === 'failing').map((row) => journeyCells(row, at)),
    ...alarms.map((row) => alarmCells(row, at)),
    ...rows.filter(({ state }) => state !== 'failing').map((row) => journeyCells(row, at)),
  ];
  return [
    is_collector_down &&
      h(
        'section.card.attention.bad',
        h('h2', 'The collector is down'),
        h('p', 'No result can arrive, so nothing here is known to pass. Agents keep their results until it is back.'),
        command('firstflight status'),
      ),
    cells.length > 0 &&
      card(
        { title, note },
        table(title, ['State', 'Region · journey · site', 'Last result', 'Details'], cells, { stacks: true }),
      ),
  ];
}

function certificateCells(row: SiteCertificate, at: string): Child[] {
  const { state, served, result, problem, warning } = row;
  const isAbsent = result === 'not_offered' && state !== 'silent';
  return [
    [
      isAbsent ? badge('plain', 'not offered') : badge(toneOf(row), state),
      (problem ?? warning) && h('span.note.line', sentence(problem ?? warning ?? '')),
    ],
    h('b', siteLabel(row)),
    served
      ? [served.key_type, h('span.note.line', `by ${served.issuer}, ${count(served.chain_bytes)}\u00a0B`)]
      : row.key.toUpperCase(),
    served ? expiryCell(served.expiry, served.expiry.words) : none,
    [row.regions.join(', '), h('span.note.line', ago(row.last_check, at))],
  ];
}

export function siteCertificatesCard({ at, certificates }: ProbesNow): Child {
  const title = 'Certificates that agents see';
  const note =
    'Each chain is checked on its own: an expiring RSA fallback can hide behind a healthy ECDSA certificate.';
  const cells = certificates.map((row) => certificateCells(row, at));
  const headings = ['State', 'Site', 'Key', 'Expiry', 'Seen from'];
  return cells.length > 0 && card({ title, note, id: 'sites' }, table(title, headings, cells, { stacks: true }));
}
