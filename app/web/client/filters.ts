// The URL is the only place that filters are kept, so any view can be shared as a link.
import { call } from './api.ts';
import { h, set } from './dom.ts';

export interface Filter {
  readonly name: string;
  readonly label: string;
  /** By value. The first is the default, and stays out of the URL. */
  readonly options: readonly (readonly [value: string, text: string])[];
  /** Its further options come from the data. */
  readonly isOpen?: boolean;
}

const ages = [
  ['1h', 'Last hour'],
  ['24h', 'Last 24 hours'],
  ['7d', 'Last 7 days'],
  ['30d', 'Last 30 days'],
  ['all', 'All time'],
] as const;
const open = (name: string, label: string): Filter => ({ name, label, options: [['', 'All']], isOpen: true });

export const compareFilters: Filter[] = [
  { name: 'from', label: 'Time', options: [['', 'This attempt'], ...ages] },
  { name: 'to', label: 'Until', options: [['', 'Now']] },
  { name: 'experiment', label: 'Experiment', options: [], isOpen: true },
  { name: 'arm', label: 'Arm', options: [], isOpen: true },
  {
    name: 'source',
    label: 'Source',
    options: [
      ['visitor', 'Visitors'],
      ['probe', 'Probes'],
    ],
  },
  {
    name: 'handshakes',
    label: 'Handshakes',
    options: [
      ['full', 'Full'],
      ['resumed', 'Resumed'],
      ['all', 'All'],
    ],
  },
  {
    name: 'quantile',
    label: 'Compare at',
    options: [
      ['p50', 'Median'],
      ['p95', 'p95'],
      ['p99', 'p99'],
    ],
  },
  open('client_family', 'Client type'),
  open('network', 'Network'),
  open('country', 'Country'),
];

export const monitorFilters: Filter[] = [
  { name: 'from', label: 'Time', options: [ages[1], ages[0], ...ages.slice(2)] },
  { name: 'to', label: 'Until', options: [['', 'Now']] },
  { name: 'region', label: 'Region', options: [['', 'All']] },
];

export function filterBar(filters: readonly Filter[], onChange: () => void): HTMLElement {
  const fields = filters.map((filter) => {
    const select = set(h('select'), { name: filter.name }) as HTMLSelectElement;
    select.addEventListener('change', () => {
      const url = new URL(location.href);
      if (select.selectedIndex === 0) url.searchParams.delete(filter.name);
      else url.searchParams.set(filter.name, select.value);
      history.pushState(null, '', url);
      onChange();
    });
    return { filter, select, label: h('label', h('span', filter.label), select) };
  });

  function fill(choices?: Record<string, string[]>): void {
    for (const { filter, select, label } of fields) {
      const options = new Map([
        ...filter.options,
        ...(choices?.[filter.name] ?? []).map((value) => [value, value] as const),
      ]);
      const chosen = new URLSearchParams(location.search).get(filter.name);
      // Whatever the URL says is in force, so it must show.
      if (chosen && !options.has(chosen)) options.set(chosen, chosen);
      select.replaceChildren(...[...options].map(([value, text]) => new Option(text, value, false, value === chosen)));
      label.hidden = !chosen && [...options.keys()].filter((value) => value !== 'unknown').length < 2;
    }
  }

  fill();
  const bar = set(
    h(
      'form.filters',
      fields.map(({ label }) => label),
    ),
    { 'aria-label': 'Filters' },
  );
  if (filters.some(({ isOpen }) => isOpen)) {
    // The sections report a failure. Without its choices the bar still shows what is in force.
    call(`/api/views/choices${location.search}`)
      .then(async (response) => fill((await response.json()) as Record<string, string[]>))
      .catch(() => {});
  }
  return bar;
}
