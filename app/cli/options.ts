// Parsers of options that several commands have.
import { parsedAs } from '../context.ts';

/** For an option that may be repeated, or hold several values with commas between. */
export const several =
  <T>(parse: (text: string) => T) =>
  (text: string, earlier: T[] = []): T[] => [
    ...new Set([...earlier, ...text.split(',').map((part) => parse(part.trim()))]),
  ];

/** Like `several`, but commas also separate the settings of one network, as in `rtt=300ms,rate=50kbit`. */
export const severalNetworks = (text: string, earlier: string[] = []): string[] =>
  text.includes('=') ? [...earlier, text] : several(String)(text, earlier);

export function oneOf<const T extends string>(names: readonly T[]): (text: string) => T {
  const plain = (text: string): string => text.toLowerCase().replace(/^ecdsa|[\s_:-]/g, '');
  return parsedAs(`one of ${names.join(', ')}`, (text) => names.find((name) => plain(name) === plain(text)));
}
