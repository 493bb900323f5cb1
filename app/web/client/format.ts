import type { Interval } from '../../../model/verdict.ts';

export const none = '–';

/** The fewest observations for each figure. With fewer it would be mostly chance, and the page says so. */
export const fewestForShare = 30;
export const fewestFor = { p50_ms: 20, p95_ms: 200 };

const withDigits = (digits: number): Intl.NumberFormat =>
  new Intl.NumberFormat('en-US', { minimumFractionDigits: digits, maximumFractionDigits: digits });
const formats = [0, 1, 2, 3].map(withDigits);

export function count(value: number): string {
  return formats[0]!.format(value);
}

export function counted(value: number, noun: string): string {
  return `${count(value)} ${noun}${value === 1 ? '' : 's'}`;
}

/** About three significant digits. */
export function amount(value: number): string {
  const size = Math.abs(value);
  const digits = size >= 100 || size === 0 ? 0 : size >= 10 ? 1 : size >= 0.01 ? 2 : 3;
  return formats[digits]!.format(value).replace('-', '−');
}

export function signed(value: number): string {
  return `${value > 0 ? '+' : ''}${amount(value)}`;
}

export function ms(value: number | null): string {
  return value === null ? none : `${amount(value)} ms`;
}

/** `part` as a percentage of `whole`. It is never rounded to 100% or to 0% unless it is exactly that. */
export function share(part: number, whole: number): string {
  if (whole === 0) return none;
  const percent = (100 * part) / whole;
  return part < whole && percent > 99.9 ? '>99.9%' : part > 0 && percent < 0.001 ? '<0.001%' : `${amount(percent)}%`;
}

export function range({ low, high }: Interval, unit: string): string {
  return `${signed(low)} to ${signed(high)}${unit}`;
}

/** Times are in UTC everywhere, as in SQL and on the charts. */
export function moment(time: string): string {
  return `${new Date(time).toISOString().slice(0, 19).replace('T', ' ')} UTC`;
}

export function span(spanMs: number): string {
  const seconds = spanMs / 1000;
  if (seconds < 90) return `${Math.round(seconds)} s`;
  if (seconds < 3600) return `${Math.round(seconds / 60)} min`;
  return seconds < 2 * 86_400 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86_400)} days`;
}

export function named(value: string | null | undefined): string {
  return value ?? 'unknown';
}

export function sentence(text: string): string {
  return `${text.charAt(0).toUpperCase()}${text.slice(1)}${/[.?!]$/.test(text) ? '' : '.'}`;
}

export const sum = (values: readonly number[]): number => values.reduce((total, value) => total + value, 0);
