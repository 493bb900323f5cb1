import type { Change } from '../../../model/verdict.ts';
import type { SegmentsData } from '../views/compare.ts';
import { armBrowserSections } from './browsers.ts';
import { type Child, h, set } from './dom.ts';
import { byRoundTrip, describe, type Effect, effectsTable, intervalPlot, intervalsNote, sizeOf } from './effects.ts';
import { amount, counted, named, sentence, signed, sum } from './format.ts';
import { card, empty, scrolling, type Section, section } from './parts.ts';
import { trafficCards } from './traffic.ts';

const mostFamilies = 15;
const measureNames = { speed: 'median with its round trips taken out', p50: 'median', p95: 'p95', p99: 'p99' };

const changeOf = (row: SegmentsData['rows'][number], { measure }: SegmentsData): Change =>
  measure === 'speed' ? row.speed : row.changes[measure];

const effectsOf = (data: SegmentsData): Effect[] =>
  data.rows.map((row) => ({
    label: row.values.map(named).join(', '),
    clients: row.clients,
    change: changeOf(row, data),
  }));

/** The card to show if there are no intervals to draw. If one arm has clients, it still counts them. */
function cardWithout(title: string, name: string, half: boolean, data: SegmentsData): HTMLElement | undefined {
  const [first] = data.rows;
  if (first?.withheld) return card({ title, half }, empty('No intervals.', sentence(first.withheld)));
  if (data.rows.some(({ compared }) => compared)) return undefined;
  const counts = first && { numbers: effectsTable(name, data.arm, effectsOf(data)), sql: data.sql };
  return card({ title, half, ...counts }, empty('No stage in this range has clients in both arms.'));
}

function segmentsCard(name: string, data: SegmentsData): Child {
  const effects = effectsOf(data);
  const title = `By ${name.toLowerCase()}`;
  const note = `The ${measureNames[data.measure]} in ${data.arm} against control, with ${data.confidence}% intervals that hold for the rows of this card together. Rollout’s hold for all segments, and are wider.`;
  const without = cardWithout(title, name, true, data);
  if (without) return without;
  return card(
    { title, note, half: true, numbers: effectsTable(name, data.arm, effects), sql: data.sql, sqlNote: intervalsNote },
    intervalPlot(title, effects, 'half'),
  );
}

function gridCard(data: SegmentsData): Child {
  const title = 'Client type × network';
  const without = cardWithout(title, 'Client type, network', false, data);
  if (without) return without;
  const groupsAt = (index: number): [string, typeof data.rows][] => [
    ...Map.groupBy(data.rows, ({ values }) => named(values[index])),
  ];
  const families = groupsAt(0)
    .sort(([, a], [, b]) => sum(b.map(sizeOf)) - sum(a.map(sizeOf)))
    .slice(0, mostFamilies);
  const networks = groupsAt(1)
    .map(([network]) => network)
    .sort(byRoundTrip);
  const largest = Math.max(
    1,
    ...effectsOf(data).map(({ change }) =>
      change.kind === 'measured' && change.finding !== 'unclear' ? Math.abs(change.change_percent.estimate) : 0,
    ),
  );
  const cell = (row: (typeof data.rows)[number] | undefined): HTMLElement => {
    const change = row && changeOf(row, data);
    if (!row || !change || sizeOf(row) === 0) return h('td.blank', h('span', 'no clients'));
    if (change.kind !== 'measured')
      return set(
        h('td.blank', row.compared ? 'too small' : 'not in both arms', h('span', counted(sizeOf(row), 'client'))),
        { title: change.reason },
      );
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
  const note = `The change in the ${measureNames[data.measure]}, for up to ${mostFamilies} of the commonest client types. A cell is coloured only where its interval excludes zero.`;
  const numbers = effectsTable('Client type, network', data.arm, effectsOf(data));
  return card(
    { title, note, numbers, sql: data.sql, sqlNote: intervalsNote },
    scrolling(title, h('table.grid', h('thead', head), h('tbody', body))),
  );
}

export function compareSections(filters = new URLSearchParams()): Section[] {
  const isOfProbes = filters.get('source') === 'probe';
  // Only the probes' own records have a region.
  if (isOfProbes && filters.get('region')) return armBrowserSections;
  return [
    ...(isOfProbes ? armBrowserSections : []),
    section('traffic', 'Distribution', trafficCards),
    section('clients', 'By client type', (data) => segmentsCard('Client type', data), true),
    section('networks', 'By network', (data) => segmentsCard('Network', data), true),
    section('grid', 'Client type × network', gridCard),
  ];
}
