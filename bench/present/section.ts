// A result, ready for a terminal or a page.
import type { Figure } from '../estimate.ts';

export interface Point {
  readonly series: string;
  readonly x: number | string;
  readonly y: number;
  readonly low?: number | null;
  readonly high?: number | null;
}

export interface Chart {
  /** `bars` and `stack` lie on their side, one for each `x`. `dots` too, on a logarithmic scale. */
  readonly kind: 'bars' | 'stack' | 'dots' | 'lines';
  readonly title: string;
  readonly x?: string;
  readonly y: string;
  readonly logY?: boolean;
  readonly points: readonly Point[];
  /** Dashed, in the colours of `points`. */
  readonly expected?: readonly Point[];
}

export interface Section {
  readonly title: string;
  readonly header: readonly string[];
  readonly rows: readonly (readonly (string | number | null)[])[];
  readonly notes?: readonly string[];
  readonly charts?: readonly Chart[];
}

/** The decimals that give three significant digits, or none for a value with more whole digits. */
function decimalsFor(value: number): number {
  return value === 0 ? 0 : Math.min(4, Math.max(0, 2 - Math.floor(Math.log10(Math.abs(value)))));
}

export function number(value: number, decimals = decimalsFor(value)): string {
  const digits = { minimumFractionDigits: decimals, maximumFractionDigits: decimals, signDisplay: 'negative' } as const;
  return value.toLocaleString('en-US', digits);
}

/** `1,460 ±20`: the mean and half of its interval, which is never rounded down to nothing. */
export function figureText(value: Figure | undefined, scale = 1, unit = '', most = 4): string | null {
  if (!value) return null;
  const mean = value.estimate * scale;
  if (value.high === null) return number(mean, Math.min(most, decimalsFor(mean))) + unit;
  const half = (value.high - value.estimate) * scale;
  const decimals = Math.min(most, decimalsFor(Math.max(Math.abs(mean), half)));
  return `${number(mean, decimals)}${unit} ±${number(Math.ceil(half * 10 ** decimals) / 10 ** decimals, decimals)}`;
}

export const msText = (us: Figure | undefined): string | null => figureText(us, 1e-3);
export const timesText = (value: Figure | undefined): string | null => figureText(value, 1, '×', 2);
export const percentText = (share: Figure | undefined): string | null => figureText(share, 100, '%', 0);
export const changeText = (share: Figure | undefined): string | null =>
  share ? (share.estimate >= 0.005 ? '+' : '') + percentText(share) : null;
export const shareText = (value: number): string => `${Number((value * 100).toFixed(1))}%`;

export function page(bytes: number | null): string {
  if (bytes === null) return 'as served';
  if (bytes > 0 && bytes % 1024 === 0 && bytes % 1000 !== 0) return `${bytes / 1024} KiB`;
  return bytes % 1000 === 0 ? `${bytes / 1000} kB` : `${bytes} B`;
}

/** The figure as a chart's point, or none if it was not measured. */
export function point(series: string, x: number | string, value: Figure | undefined, scale = 1): Point[] {
  if (!value) return [];
  const { estimate, low, high } = value;
  return [{ series, x, y: estimate * scale, low: low && low * scale, high: high && high * scale }];
}

export function groupsOf<Row>(rows: readonly Row[], keyOf: (row: Row) => string): [string, Row[]][] {
  return [...Map.groupBy(rows, keyOf)];
}
