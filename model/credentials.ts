// The parts of an address that may hold a secret: its user, its path parameters, its query and its fragment.

/** A whole or relative URL without those parts. ASP.NET keeps a session in a segment such as `(S(id))`. */
export function publicAddress(address: string): string {
  return address
    .replace(/[?#].*/s, '')
    .replace(/^((?:[a-z][\w+.-]*:)?\/\/)[^/]*@/i, '$1')
    .replace(/(;|%3B)[^/]*/gi, '')
    .replace(/\/\((?:[A-Z]\([^/()]*\))+\)/g, '');
}

/** Applies `publicAddress` to each URL in a text. Punctuation after one belongs to the sentence. */
export function withPublicAddresses(text: string): string {
  return text.replace(/\b(?:https?|wss?):\/\/\S+?(?=[;:,."']?(?:\s|$))/gi, publicAddress);
}

/**
 * A rejected value with any password cut out, for an error message. The value is not a valid URL, so the password may
 * hold any character, and the scheme may be missing.
 */
export function quotable(value: string): string {
  const start = value.slice(0, 2000);
  const withoutUser = start.replace(/([a-z][\w+.-]{0,20}:\/\/).*@|^[^\s:]+:\S*@/is, '$1…@');
  return withoutUser.replace(/([a-z]:\/\/[^\s?#;]*[?#;]).*/is, '$1…');
}

/** Any value as JSON, with `quotable` applied to its strings. */
export function quoted(value: unknown): string {
  return JSON.stringify(value, (_key, inner: unknown) => (typeof inner === 'string' ? quotable(inner) : inner)) ?? '';
}
