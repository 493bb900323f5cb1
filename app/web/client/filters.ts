// The URL is the only place that filters are kept, so any view can be shared as a link.
import { call } from './api.ts';
import { h, set } from './dom.ts';

export interface Filter {
  readonly name: string;
  readonly label: string;
  /** By value. The first is the default, and stays out of the URL. Further ones may come from the data. */
  readonly options: readonly (readonly [value: string, text: string])[];
  /** It shows only while the URL has it, or while this holds. */
  readonly appliesTo?: (search: URLSearchParams) => boolean;
}

export interface FilterSet {
  /** What a page covers without `from`. */
  readonly usualRange: string;
  readonly filters: readonly Filter[];
  /** The views that give the filters' further options. */
  readonly choices: readonly string[];
}

const ages = [
  ['1h', 'Last hour'],
  ['24h', 'Last 24 hours'],
  ['7d', 'Last 7 days'],
  ['30d', 'Last 30 days'],
  ['all', 'All time'],
] as const;
const open = (name: string, label: string): Filter => ({ name, label, options: [['', 'All']] });

export const compareFilters: FilterSet = {
  usualRange: 'This attempt',
  choices: ['choices', 'probe-choices'],
  filters: [
    { name: 'experiment', label: 'Experiment', options: [] },
    { name: 'arm', label: 'Arm', options: [] },
    {
      name: 'source',
      label: 'Source',
      options: [
        ['visitor', 'Visitors'],
        ['probe', 'Probes'],
      ],
    },
    { ...open('region', 'Region'), appliesTo: (search) => search.get('source') === 'probe' },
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
        ['speed', 'Speed'],
        ['p50', 'Median'],
        ['p95', 'p95'],
        ['p99', 'p99'],
      ],
    },
    open('client_family', 'Client type'),
    open('network', 'Network'),
    open('country', 'Country'),
  ],
};
export const browserFilters: FilterSet = {
  usualRange: 'All time',
  choices: ['probe-choices'],
  filters: [open('region', 'Region')],
};
export const monitorFilters: FilterSet = {
  usualRange: 'Last 24 hours',
  choices: ['probe-choices'],
  filters: [open('target', 'Site'), open('region', 'Region'), open('journey', 'Journey')],
};

/** For each filter, those that are cleared when it changes. */
const dependents: Readonly<Record<string, readonly string[]>> = { experiment: ['arm'], source: ['region'] };
const choicesEveryMs = 30_000;
const fixedRange = 'fixed';
const current = (): URLSearchParams => new URLSearchParams(location.search);

/** A time from the URL as a date field takes it, in UTC. An age has no such form. */
function forField(text: string | null): string {
  if (!/^\d{4}-/.test(text ?? '')) return '';
  const iso = text!
    .replace(/ ?UTC$/i, 'Z')
    .replace(/^(.{10}) /, '$1T')
    .replace(/ ?[ +](\d\d):?(\d\d)?$/, (_, hours, minutes = '00') => `+${hours}:${minutes}`);
  return new Date(iso.length === 10 || /(Z|[+-]\d\d:\d\d)$/.test(iso) ? iso : `${iso}Z`).toJSON()?.slice(0, 19) ?? '';
}

/** `onChange` is called once the URL has the new filters. */
export function filterBar(
  { usualRange, filters, choices: sources }: FilterSet,
  onChange: () => void,
): { bar: HTMLElement; update(): void } {
  /** The date field whose edit made the history's newest entry. */
  let editing: HTMLElement | undefined;

  function go(changes: Readonly<Record<string, string>>, field?: HTMLElement): void {
    const search = current();
    for (const [name, value] of Object.entries(changes)) {
      if (value) search.set(name, value);
      else search.delete(name);
    }
    // A path, since the page's own URL may hold a login, and the history API refuses a URL that differs in it.
    const address = `${location.pathname}${search.size > 0 ? `?${search}` : ''}`;
    // A date field changes with each key, and the whole edit is one step of the history.
    if (field && field === editing) history.replaceState(null, '', address);
    else history.pushState(null, '', address);
    editing = field;
    onChange();
  }

  const labelled = (text: string, control: HTMLElement): HTMLElement => h('label', h('span', text), control);
  const time = set(h('select'), { name: 'from' }) as HTMLSelectElement;
  time.addEventListener('change', () => {
    if (time.value !== fixedRange) return go({ from: time.value, to: '' });
    const [from, to] = [Date.now() - 3_600_000, Date.now()].map((ms) => `${new Date(ms).toISOString().slice(0, 19)}Z`);
    go({ from: from!, to: to! });
  });
  const ends = (
    [
      ['from', 'From (UTC)'],
      ['to', 'Until (UTC)'],
    ] as const
  ).map(([name, text]) => {
    const input = set(h('input'), {
      type: 'datetime-local',
      step: 1,
      min: '1970-01-01T00:00',
      max: '2199-12-31T23:59',
      name: `${name}-time`,
    }) as HTMLInputElement;
    // While a year is being typed, it is out of range.
    input.addEventListener(
      'change',
      () => input.value && input.validity.valid && go({ [name]: `${input.value}Z` }, input),
    );
    input.addEventListener('blur', () => (editing = undefined));
    return { name, input, label: labelled(text, input) };
  });
  const fields = filters.map((filter) => {
    const select = set(h('select'), { name: filter.name }) as HTMLSelectElement;
    const cleared = Object.fromEntries((dependents[filter.name] ?? []).map((name) => [name, '']));
    select.addEventListener('change', () =>
      go({ ...cleared, [filter.name]: select.selectedIndex === 0 ? '' : select.value }),
    );
    return { filter, select, label: labelled(filter.label, select) };
  });

  function offer(select: HTMLSelectElement, options: Map<string, string>, chosen: string | null): void {
    // Whatever the URL says is in force, so it must show.
    if (chosen && !options.has(chosen)) options.set(chosen, chosen);
    // Replacing the options would close a list that is open.
    if (JSON.stringify([...options.keys()]) !== JSON.stringify([...select.options].map(({ value }) => value))) {
      select.replaceChildren(...[...options].map(([value, text]) => new Option(text, value)));
    }
    select.selectedIndex = Math.max(0, [...options.keys()].indexOf(chosen ?? ''));
  }

  let choices: Record<string, string[]> = {};
  function fill(isFromHistory = false): void {
    const search = current();
    const isFixed = search.has('to') || forField(search.get('from')) !== '';
    const ranges = new Map<string, string>([
      ['', usualRange],
      ...ages.filter(([, text]) => text !== usualRange),
      [fixedRange, 'Fixed range…'],
    ]);
    offer(
      time,
      ranges,
      isFixed
        ? fixedRange
        : ages.find(([value, text]) => value === search.get('from') && text === usualRange)
          ? ''
          : search.get('from'),
    );
    for (const { name, input, label } of ends) {
      label.hidden = !isFixed;
      if (document.activeElement !== input || isFromHistory) input.value = forField(search.get(name));
    }
    for (const { filter, select, label } of fields) {
      const options = new Map([
        ...filter.options,
        ...(choices[filter.name] ?? []).map((value) => [value, value] as const),
      ]);
      const chosen = search.get(filter.name);
      offer(select, options, chosen);
      label.hidden =
        !chosen &&
        (filter.appliesTo?.(search) === false || [...options.keys()].filter((value) => value !== 'unknown').length < 2);
    }
  }

  let timer: ReturnType<typeof setTimeout> | undefined;
  async function load(): Promise<void> {
    clearTimeout(timer);
    timer = setTimeout(() => void load(), choicesEveryMs);
    const { search } = location;
    // The sections report a failure. Without its choices the bar still shows what is in force.
    const ask = (view: string): Promise<object> =>
      call(`/api/views/${view}${search}`, {}, choicesEveryMs)
        .then((response) => response.json() as Promise<object>)
        .catch(() => ({}));
    const answers = await Promise.all(sources.map(ask));
    if (search !== location.search) return;
    choices = Object.assign({}, choices, ...answers) as typeof choices;
    fill();
  }

  const bar = set(
    h(
      'form.filters',
      labelled('Time', time),
      [...ends, ...fields].map(({ label }) => label),
    ),
    { 'aria-label': 'Filters' },
  );
  bar.addEventListener('submit', (event) => event.preventDefault());
  addEventListener('popstate', () => ((editing = undefined), fill(true)));
  return { bar, update: () => (fill(), void load()) };
}
