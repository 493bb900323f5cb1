import type { Change } from '../../../model/verdict.ts';
import type { SegmentsData } from '../views/compare.ts';
import { browserSections } from './browsers.ts';
import { type Child, h, set } from './dom.ts';
import { byRoundTrip, describe, type Effect, effectsTable, intervalPlot, intervalsNote, sizeOf } from './effects.ts';
import { amount, counted, named, sentence, signed, sum } from './format.ts';
import { card, empty, scrolling, type Section, section } from './parts.ts';
import { trafficCards } from './traffic.ts';

const measureNames = { speed: 'median with its round trips taken out', p50: 'median', p95: 'p95', p99: 'p99' };
type Measure = keyof typeof measureNames;

/** `speed` is of full handshakes, so with any others the plain median stands in. */
const measureOf = (asked: Measure, { handshakes }: SegmentsData): Measure =>
  asked === 'speed' && handshakes !== 'full' ? 'p50' : asked;
const changeOf = (row: SegmentsData['rows'][number], measure: Measure): Change =>
  measure === 'speed' ? row.speed : row.changes[measure];

const effectsOf = ({ rows }: SegmentsData, measure: Measure): Effect[] =>
  rows.map((row) => ({
    label: row.values.map(named).join(', '),
    clients: row.clients,
    change: changeOf(row, measure),
  }));

function absenceOf({ rows: [first] }: SegmentsData): HTMLElement | undefined {
  if (!first) return empty('No stage in this range has clients in both arms.');
  return first.withheld ? empty('No intervals.', sentence(first.withheld)) : undefined;
}

function segmentsCard(name: string, measure: Measure, data: SegmentsData): Child {
  const effects = effectsOf(data, measure);
  const title = `By ${name.toLowerCase()}`;
  const note = `The ${measureNames[measure]} in ${data.arm} against control, with ${data.confidence}% intervals that hold for the rows of this card together. Rollout’s hold for all segments, and are wider.`;
  const absence = absenceOf(data);
  if (absence) return card({ title, half: true }, absence);
  return card(
    { title, note, half: true, numbers: effectsTable(name, data.arm, effects), sql: data.sql, sqlNote: intervalsNote },
    intervalPlot(title, effects, 'half'),
  );
}

function gridCard(measure: Measure, data: SegmentsData): Child {
  const title = 'Client type × network';
  const absence = absenceOf(data);
  if (absence) return card({ title }, absence);
  const groupsAt = (index: number): [string, typeof data.rows][] => [
    ...Map.groupBy(data.rows, ({ values }) => named(values[index])),
  ];
  const families = groupsAt(0)
    .sort(([, a], [, b]) => sum(b.map(sizeOf)) - sum(a.map(sizeOf)))
    .slice(0, 15);
  const networks = groupsAt(1)
    .map(([network]) => network)
    .sort(byRoundTrip);
  const largest = Math.max(
    1,
    ...effectsOf(data, measure).map(({ change }) =>
      change.kind === 'measured' && change.finding !== 'unclear' ? Math.abs(change.change_percent.estimate) : 0,
    ),
  );
  const cell = (row: (typeof data.rows)[number] | undefined): HTMLElement => {
    const change = row && changeOf(row, measure);
    if (!row || !change || sizeOf(row) === 0) return h('td.blank', h('span', 'no clients'));
    if (change.kind !== 'measured')
      return set(h('td.blank', 'too small', h('span', counted(sizeOf(row), 'client'))), { title: change.reason });
    const { estimate } = change.change_percent;
    const sign = { faster: '▼ ', slower: '▲ ', unclear: '' }[change.finding];
    const style = `--strength: ${Math.round(10 + 35 * Math.min(1, Math.abs(estimate) / largest))}%`;
    const below = change.finding === 'unclear' ? 'no clear change' : `${amount(Math.abs(estimate))}% ${change.finding}`;
    return set(h(`td.${change.finding}`, h('b', `${sign}${signed(change.change_ms.estimate)} ms`), h('span', below)), {
      title: describe(change),
      style,
    });
  };
  const head = h(
    'tr',
    h('td'),
    networks.map((network) => set(h('th', network), { scope: 'col' })),
  );
  const body = families.map(([family, rows]) =>
    h(
      'tr',
      set(h('th', family), { scope: 'row' }),
      networks.map((network) => cell(rows.find(({ values }) => named(values[1]) === network))),
    ),
  );
  const note = `The change in the ${measureNames[measure]}, for the ${families.length} commonest client types. A cell is coloured only where its interval excludes zero.`;
  const numbers = effectsTable('Client type, network', data.arm, effectsOf(data, measure));
  return card(
    { title, note, numbers, sql: data.sql, sqlNote: intervalsNote },
    scrolling(title, h('table.grid', h('thead', head), h('tbody', body))),
  );
}

export function compareSections(filters = new URLSearchParams()): Section[] {
  // The server refuses any other value, so no card is drawn with it.
  const asked = (filters.get('quantile') || 'speed') as Measure;
  const isOfProbes = filters.get('source') === 'probe';
  // Only the probes' own records have a region.
  if (isOfProbes && filters.get('region')) return browserSections;
  return [
    ...(isOfProbes ? browserSections : []),
    section('traffic', 'Distribution', trafficCards),
    section('clients', 'By client type', (data) => segmentsCard('Client type', measureOf(asked, data), data), true),
    section('networks', 'By network', (data) => segmentsCard('Network', measureOf(asked, data), data), true),
    section('grid', 'Client type × network', (data) => gridCard(measureOf(asked, data), data)),
  ];
}
