import * as Plot from '@observablehq/plot';
import type { ByArm, Change, Interval, MeasuredChange } from '../../../model/verdict.ts';
import { h, set, surface } from './dom.ts';
import { count, ms, none, range, sentence, signed } from './format.ts';
import { table } from './parts.ts';

export const narrowWidth = 480;
const usualWidths = { whole: 1110, strip: 860, half: 530, third: 350 };
type Size = keyof typeof usualWidths;

/** `description` is what a screen reader says in the chart's place. */
export function chart(
  description: string,
  optionsAt: (width: number) => Plot.PlotOptions,
  size: Size = 'whole',
): HTMLElement {
  const holder = set(h('div.chart'), { role: 'img', 'aria-label': description });
  const defaults = { document: surface.document, className: 'plot', marginLeft: 48, marginTop: 28, marginBottom: 40 };
  surface.mount(holder, (width) => Plot.plot({ ...defaults, width, ...optionsAt(width) }), usualWidths[size]);
  return holder;
}

export const armColour = (arm: string): string => (arm === 'control' ? 'var(--control)' : 'var(--treatment)');

/** Control is dashed as well as orange. */
export function armLine(arm: string): Pick<Plot.LineOptions, 'stroke' | 'strokeWidth' | 'strokeDasharray'> {
  return { stroke: armColour(arm), strokeWidth: 2, strokeDasharray: arm === 'control' ? '5 4' : undefined };
}

export function armLegend(arms: readonly string[], about: (arm: string) => string = () => ''): HTMLElement {
  const key = (arm: string): HTMLElement => h(arm === 'control' ? 'i.key.control' : 'i.key');
  return h(
    'ul.legend',
    arms.map((arm) => h('li', key(arm), h('b', arm), about(arm))),
  );
}

/** A 24-hour clock, as fine as the ticks are, with the date wherever it changes. */
function timeTick(time: Date, index: number, ticks: readonly Date[]): string {
  const all = (unitMs: number): boolean => ticks.every((tick) => tick.getTime() % unitMs === 0);
  const dayOf = (tick: Date | undefined): string => tick?.toUTCString().slice(5, 11) ?? '';
  if (all(86_400_000)) return dayOf(time);
  const clock = time.toISOString().slice(11, all(60_000) ? 16 : 19);
  return dayOf(time) === dayOf(ticks[index - 1]) ? clock : `${clock}\n${dayOf(time)}`;
}

export function timeAxis(width: number): Plot.ScaleOptions {
  // Plot passes the ticks too, which its types leave out.
  const tickFormat = timeTick as (time: Date, index: number) => string;
  return {
    type: 'utc',
    label: 'Time (UTC)',
    labelAnchor: 'right',
    labelArrow: false,
    ticks: Math.max(2.5, width / 140),
    tickFormat,
  };
}

export const timeMargin = { marginBottom: 52 };

export interface Effect {
  readonly label: string;
  readonly clients: ByArm<number>;
  readonly change: Change;
}

export const sizeOf = ({ clients }: Pick<Effect, 'clients'>): number => clients.control + clients.treatment;
const findingColour = { faster: 'var(--faster)', slower: 'var(--slower)', unclear: 'var(--muted)' };
const findingSymbol = { faster: 'circle', slower: 'diamond', unclear: 'square' } as const;
const mostRows = 12;

/** Network classes in their own order, such as 40-100ms before 100-250ms. Other labels keep theirs, after those. */
export function byRoundTrip(a: string, b: string): number {
  const start = (label: string): number => Number(/^(\d+)(-\d+)?ms/.exec(label)?.[1] ?? 1e9);
  return start(a) - start(b);
}

export function describe(change: MeasuredChange): string {
  const { change_ms, change_percent, finding } = change;
  const size = `${signed(change_ms.estimate)} ms (${range(change_ms, ' ms')}), ${signed(change_percent.estimate)}%`;
  return `${finding}: ${size}; from ${ms(change.control_ms)} to ${ms(change.treatment_ms)}`;
}

/** The largest segments' changes with their intervals. Those with no answer are named below, and never drawn at zero. */
export function intervalPlot(title: string, effects: readonly Effect[], size: Size): HTMLElement[] {
  const bySize = effects.toSorted((a, b) => sizeOf(b) - sizeOf(a));
  const measured = bySize.flatMap(({ label, change }) =>
    change.kind === 'measured' ? [{ label, change, ...change.change_percent }] : [],
  );
  // A segment that is slower is shown however small it is.
  const rows = measured
    .filter(({ change }, index) => index < mostRows || change.finding === 'slower')
    .sort((a, b) => byRoundTrip(a.label, b.label));
  const tooSmall = bySize.filter(({ change }) => change.kind !== 'measured').map(({ label }) => label);
  const more = (names: string[]): string => (names.length > 8 ? ` and ${names.length - 8} more` : '');
  const notes = [
    measured.length > rows.length && `${measured.length - rows.length} smaller ones are under Numbers.`,
    tooSmall.length > 0 && `Too small to judge: ${tooSmall.slice(0, 8).join(', ')}${more(tooSmall)}.`,
  ].flatMap((note) => (note ? [h('p.note', note)] : []));
  if (rows.length === 0) return notes;

  // One very wide interval would flatten the rest, so it runs off the edge.
  const reach = Math.max(10, ...rows.map(({ estimate }) => 2.5 * Math.abs(estimate)));
  const low = Math.max(-reach, Math.min(-1, ...rows.map((row) => row.low)));
  const high = Math.min(reach, Math.max(-low / 5, ...rows.map((row) => row.high)));
  const y = (_: unknown, index: number): number => index;
  const colour = ({ change }: (typeof rows)[number]): string => findingColour[change.finding];
  const plot = chart(
    `${title}. ${rows.map(({ label, change }) => `${label}, ${describe(change)}`).join('. ')}`,
    (width) => {
      const letters = Math.min(width < narrowWidth ? 13 : 20, Math.max(...rows.map(({ label }) => label.length)));
      const cut = (label: string): string => (label.length > letters ? `${label.slice(0, letters - 1)}…` : label);
      const figures = ({ change, estimate }: (typeof rows)[number]): string =>
        `${signed(change.change_ms.estimate)} ms${width < narrowWidth ? '' : `, ${signed(estimate)}%`}`;
      return {
        height: rows.length * 28 + 48,
        marginTop: 6,
        marginLeft: letters * 7 + 16,
        marginRight: width < narrowWidth ? 72 : 132,
        x: {
          domain: [Math.min(low, -high / 5), high],
          clamp: true,
          grid: true,
          ticks: width / 130,
          inset: 6,
          label: '← faster · change (%) · slower →',
          labelAnchor: 'center',
          labelArrow: false,
        },
        y: { type: 'point', label: null, tickSize: 0, tickFormat: (index: number) => cut(rows[index]!.label) },
        color: { type: 'identity' },
        symbol: { type: 'identity' },
        marks: [
          Plot.ruleX([0], { strokeOpacity: 0.6 }),
          Plot.ruleY(rows, {
            y,
            x1: 'low',
            x2: 'high',
            stroke: colour,
            strokeWidth: 3,
            strokeLinecap: 'round',
            strokeOpacity: 0.55,
          }),
          Plot.text(rows, {
            filter: (row: Interval) => row.low < low,
            y,
            x: low,
            dx: -3,
            text: () => '◂',
            fill: colour,
            fontSize: 15,
          }),
          Plot.text(rows, {
            filter: (row: Interval) => row.high > high,
            y,
            x: high,
            dx: 3,
            text: () => '▸',
            fill: colour,
            fontSize: 15,
          }),
          Plot.dot(rows, {
            y,
            x: 'estimate',
            fill: colour,
            r: 4.5,
            symbol: ({ change }: (typeof rows)[number]) => findingSymbol[change.finding],
            title: ({ change }: (typeof rows)[number]) => describe(change),
          }),
          Plot.text(rows, {
            y,
            text: figures,
            frameAnchor: 'right',
            textAnchor: 'start',
            dx: 10,
            fill: colour,
            fontVariant: 'tabular-nums',
          }),
        ],
      };
    },
    size,
  );
  const key = h('p.note', '● faster  ◆ slower  ■ no clear change');
  return [plot, set(key, { 'aria-hidden': 'true', class: 'note symbols' }), ...notes];
}

export function effectsTable(segment: string, effects: readonly Effect[]): HTMLElement {
  const numbers = table(
    `Changes by ${segment.toLowerCase()}`,
    [segment, '#Control clients', '#Treatment clients', '#Control', '#Treatment', '#Change', '#Interval', 'Finding'],
    effects
      .toSorted((a, b) => sizeOf(b) - sizeOf(a))
      .map(({ label, clients, change }) => [
        label,
        count(clients.control),
        count(clients.treatment),
        ...(change.kind === 'measured'
          ? [
              ms(change.control_ms),
              ms(change.treatment_ms),
              `${signed(change.change_ms.estimate)} ms`,
              range(change.change_ms, ' ms'),
              change.finding,
            ]
          : [none, none, none, none, sentence(change.reason)]),
      ]),
  );
  return h('div', numbers, h('p.note', 'A client counts once in each stage that it was seen in.'));
}

export const intervalsNote =
  'The estimates and intervals come from the verdict’s code. This statement gives the counts and exact quantiles for the same rows.';
