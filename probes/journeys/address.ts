// Whether a tab's address is the one that a journey expects.

/**
 * Whether the address contains `part`. A part that starts with `/` is sought in the path only: `/account` is neither in
 * `/login?next=/account` nor in `https://accounts.example.com/login`.
 */
export function addressContains(address: string, part: string): boolean {
  if (!part.startsWith('/')) return address.includes(part);
  const rest = part.startsWith('//') ? address : address.replace(/^[a-z]+:\/\/[^/]*/, '');
  return (part.includes('?') ? rest : rest.replace(/\?[^#]*/, '').replace(/\?.*/, '')).includes(part);
}

/**
 * Whether a path segment is an id, which differs for each order or session: a number, or a token with a digit in it.
 */
const isId = (segment: string): boolean => /^\d+$|^(?=.*\d)[\w.~%=-]{8,}$/.test(segment);

/** The segments of the path, followed by those of a single-page app's route after `#/`. */
function segmentsOf({ pathname, hash }: URL): string[] {
  const route = /^#!?(\/[^?]*)/.exec(hash)?.[1] ?? '';
  return (pathname + route)
    .split('/')
    .map((segment) => segment.replace(/;.*/, ''))
    .filter(Boolean);
}

/**
 * Whether `address` is the page that was recorded, apart from its host and its ids. Of the recorded query, only values
 * that are plain words must be there again, as in `?route=account/home`.
 */
export function isSamePage(address: string, recorded: string): boolean {
  const [found, wanted] = [URL.parse(address), URL.parse(recorded)];
  if (!found || !wanted || /^https?:/.test(found.protocol) !== /^https?:/.test(wanted.protocol)) return false;
  const [have, want] = [segmentsOf(found), segmentsOf(wanted)];
  const isWord = ([key, value]: [string, string]): boolean =>
    /^[a-z][a-z_/-]{0,23}$/.test(value) && !key.startsWith('utm_');
  return (
    have.length === want.length &&
    want.every((segment, index) => segment === have[index] || (isId(segment) && isId(have[index]!))) &&
    [...wanted.searchParams].filter(isWord).every(([key, value]) => found.searchParams.getAll(key).includes(value))
  );
}

/** Where a step began and ended. */
export interface RecordedMove {
  readonly from: string;
  readonly to: string;
}

/**
 * Whether a step that began at `from`, and then showed the addresses in `trail`, led where it did when it was recorded.
 * It may have gone on from there, but not back to where it began, which is how a site refuses a login or a form.
 */
export function hasArrived(from: string, trail: readonly string[], recorded: RecordedMove): boolean {
  const pathOf = (address: string): string | undefined =>
    /^https?:/.test(address) ? segmentsOf(new URL(address)).join('/') : undefined;
  const last = trail.at(-1) ?? '';
  if (pathOf(from) === undefined || pathOf(last) !== pathOf(from))
    return trail.some((address) => isSamePage(address, recorded.to));
  return [from, recorded.from].some((start) => pathOf(start) === pathOf(recorded.to)) && isSamePage(last, recorded.to);
}

/** The host name without `www.`, since sites often redirect between the two. */
export function siteOf(address: string): string | undefined {
  return URL.parse(address)?.hostname.replace(/^www\./, '');
}
