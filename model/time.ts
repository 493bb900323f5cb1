// Times as people type them, and as SQL takes them. Every command, route and filter reads a time here.
import { parseDuration } from './config/fields.ts';

/**
 * Earlier than any row. ClickHouse sends a DateTime64 to a cluster's shards as a number of seconds, and they refuse or
 * misread one of fewer than ten digits. So no bound in SQL may lie before this.
 */
export const startOfTime = new Date(1e12);
/** Later than any row, and within what ClickHouse's DateTime holds. */
export const endOfTime = new Date('2100-01-01T00:00:00Z');

/** Completes "must be …". */
export const timeForms =
  'a duration such as 24h, for that long ago, or a time such as 2026-03-01T12:00 (UTC unless it says)';

// A plus sign that is typed into a URL arrives as a space, so a space can stand for the sign of an offset.
const isoTime =
  /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d(?::\d\d(?:\.\d+)?)?)(?: ?(?:Z|UTC)| ?([ +-])(\d\d)(?::?(\d\d))?)?)?$/i;

function parseIso(text: string): number {
  const [, date, clock = '00:00', sign, hours, minutes = '00'] = isoTime.exec(text) ?? [];
  // Date takes 30 February for a day in March.
  if (!date || !new Date(date).toJSON()?.startsWith(date)) return NaN;
  return Date.parse(`${date}T${clock}${sign ? `${sign.trim() || '+'}${hours}:${minutes}` : 'Z'}`);
}

/**
 * `24h` for that long ago, `now`, or an ISO 8601 date or time, in UTC unless it says otherwise. No row lies before 1970
 * or after `endOfTime`, so a time beyond either is moved there.
 */
export function parseTime(text: string, nowMs = Date.now()): Date | undefined {
  const agoMs = /^\s*now\s*$/i.test(text) ? 0 : parseDuration(text);
  const ms = agoMs === undefined ? parseIso(text.trim()) : nowMs - agoMs;
  return Number.isNaN(ms) ? undefined : new Date(Math.min(Math.max(0, ms), endOfTime.getTime()));
}

/**
 * `values`, with those for a statement's `{name:DateTime}` and `{name:DateTime64}` placeholders read by `parseTime`.
 * The forms that ClickHouse reads itself are left to it: they may have microseconds, or be in the type's own zone.
 */
export function withParsedTimes(sql: string, values: Readonly<Record<string, string>>): Record<string, string> {
  const parsed = [...sql.matchAll(/\{\s*(\w+)\s*:\s*(?:Nullable\()?DateTime(64)?\b/g)].flatMap(([, name, fine]) => {
    const text = Object.hasOwn(values, name!) ? values[name!]! : '0';
    const time = /^([\d.]+|\d{4}-\d\d-\d\d([T ]\d\d:\d\d:[\d.]+)?)$/.test(text) ? undefined : parseTime(text);
    if (!time) return [];
    // Unix time is the same in every zone. ClickHouse tells it from a year by its length.
    const [seconds, fraction] = (time.getTime() / 1000).toFixed(3).split('.');
    return [[name!, seconds!.padStart(10, '0') + (fine ? `.${fraction}` : '')] as const];
  });
  return { ...values, ...Object.fromEntries(parsed) };
}

/**
 * SQL for `time` from one Unix second up to another. ClickHouse 26.7 takes `time < X` for `time <= X - 1 s` in its
 * indexes unless X is a DateTime64, and then skips any part or granule that lies within that last second.
 */
export const timeWithin = (from: string | number, to: string | number): string =>
  `time >= ${bound(from)} AND time < ${bound(to)}`;

const bound = (seconds: string | number): string =>
  `toDateTime64(greatest(${seconds}, ${startOfTime.getTime() / 1000}), 6, 'UTC')`;
