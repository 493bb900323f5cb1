// Changes by segment: an interval plot, and its table.
import * as Plot from '@observablehq/plot';
import type { ByArm, Change, Interval, MeasuredChange } from '../../../model/verdict.ts';
import { chart, type ChartSize, narrowWidth } from './charts.ts';
import { h, set } from './dom.ts';
import { count, ms, none, range, sentence, signed } from './format.ts';
import { table } from './parts.ts';

export interface Effect {
  readonly label: string;
  readonly clients: ByArm<number>;
  readonly change: Change;
}

export const sizeOf = ({ clients }: Pick<Effect, 'clients'>): number => clients.control + clients.treatment;
const isInBothArms = ({ clients }: Pick<Effect, 'clients'>): boolean => clients.control > 0 && clients.treatment > 0;
export const findingColour = { faster: 'var(--faster)', slower: 'var(--slower)', unclear: 'var(--muted)' };
export const findingSymbol = { faster: 'circle', slower: 'diamond', unclear: 'square' } as const;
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
export function intervalPlot(title: string, effects: readonly Effect[], size: ChartSize): HTMLElement[] {
  const bySize = effects.toSorted((a, b) => sizeOf(b) - sizeOf(a));
  const measured = bySize.flatMap(({ label, change }) =>
    change.kind === 'measured' ? [{ label, change, ...change.change_percent }] : [],
  );
  // A segment that is slower is shown however small it is.
  const rows = measured
    .filter(({ change }, index) => index < mostRows || change.finding === 'slower')
    .sort((a, b) => byRoundTrip(a.label, b.label));
  const unjudged = Map.groupBy(
    bySize.filter(({ change }) => change.kind !== 'measured'),
    (effect) => (isInBothArms(effect) ? 'Too small to judge' : 'Without a finished handshake in one arm'),
  );
  const listed = (own: readonly Effect[]): string =>
    `${own
      .slice(0, 8)
      .map(({ label }) => label)
      .join(', ')}${own.length > 8 ? ` and ${own.length - 8} more` : ''}`;
  const notes = [
    measured.length > rows.length && `${measured.length - rows.length} smaller ones are under Numbers.`,
    ...[...unjudged].map(([reason, own]) => `${reason}: ${listed(own)}.`),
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
      // Names that are cut could read alike, so long ones get a line of their own, and as many as they need.
      const letters = Math.max(...rows.map(({ label }) => label.length));
      const isAbove = letters > (width < narrowWidth ? 13 : 20);
      const lineLetters = Math.floor((width - 20) / 7);
      const lines = (label: string): string[] => label.match(new RegExp(`.{1,${lineLetters}}`, 'gu')) ?? [];
      const rowHeight = isAbove ? 30 + 13 * Math.ceil(letters / lineLetters) : 28;
      const figures = ({ change, estimate }: (typeof rows)[number]): string =>
        `${signed(change.change_ms.estimate)} ms${width < narrowWidth ? '' : `, ${signed(estimate)}%`}`;
      return {
        height: rows.length * rowHeight + 48 + (isAbove ? rowHeight / 3 : 0),
        marginTop: 6 + (isAbove ? rowHeight / 3 : 0),
        marginLeft: isAbove ? 10 : letters * 7 + 16,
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
        y: {
          type: 'point',
          label: null,
          tickSize: 0,
          tickFormat: (index: number) => (isAbove ? '' : rows[index]!.label),
        },
        color: { type: 'identity' },
        symbol: { type: 'identity' },
        marks: [
          Plot.ruleX([0], { strokeOpacity: 0.6 }),
          isAbove
            ? Plot.text(rows, {
                y,
                text: ({ label }: (typeof rows)[number]) => lines(label).join('\n'),
                frameAnchor: 'left',
                lineAnchor: 'bottom',
                dy: -8,
                fill: 'currentColor',
                stroke: 'var(--card)',
              })
            : null,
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

export function effectsTable(segment: string, arm: string, effects: readonly Effect[]): HTMLElement {
  const numbers = table(
    `Changes by ${segment.toLowerCase()}`,
    [segment, '#Clients in control', `#Clients in ${arm}`, '#control', `#${arm}`, '#Change', '#Interval', 'Finding'],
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
  'This gives the card’s counts and estimates, from raw rows. The card reads times from bins that are 1% wide, and its intervals are worked out in code.';
