import * as Plot from '@observablehq/plot';
import { h, set, surface } from './dom.ts';

export const narrowWidth = 480;
const usualWidths = { whole: 1110, strip: 860, half: 530, third: 350 };
export type ChartSize = keyof typeof usualWidths;

/** `description` is what a screen reader says in the chart's place. */
export function chart(
  description: string,
  optionsAt: (width: number) => Plot.PlotOptions,
  size: ChartSize = 'whole',
): HTMLElement {
  const container = set(h('div.chart'), { role: 'img', 'aria-label': description });
  const defaults = { document: surface.document, className: 'plot', marginLeft: 48, marginTop: 28, marginBottom: 40 };
  surface.mount(container, (width) => Plot.plot({ ...defaults, width, ...optionsAt(width) }), usualWidths[size]);
  return container;
}

export const controlFirst = (a: string, b: string): number =>
  Number(b === 'control') - Number(a === 'control') || a.localeCompare(b);

const armColours = ['var(--treatment)', 'var(--second-arm)', 'var(--third-arm)'];
const armDashes = [undefined, '1 4', '9 3 2 3'];
const placeOf = (arm: string, arms: readonly string[]): number =>
  Math.max(
    0,
    arms
      .filter((name) => name !== 'control')
      .sort()
      .indexOf(arm),
  ) % armColours.length;

/** `arms` are all those in the same chart. */
export const armColour = (arm: string, arms: readonly string[] = []): string =>
  arm === 'control' ? 'var(--control)' : armColours[placeOf(arm, arms)]!;

/** Arms differ in their dashes as well as their colour. */
export function armLine(
  arm: string,
  arms: readonly string[] = [],
): Pick<Plot.LineOptions, 'stroke' | 'strokeWidth' | 'strokeDasharray'> {
  return {
    stroke: armColour(arm, arms),
    strokeWidth: 2,
    strokeDasharray: arm === 'control' ? '5 4' : armDashes[placeOf(arm, arms)],
  };
}

export function armLegend(arms: readonly string[], about: (arm: string) => string = () => ''): HTMLElement {
  const key = (arm: string): HTMLElement => h(arm === 'control' ? 'i.key.control' : `i.key.arm-${placeOf(arm, arms)}`);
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
