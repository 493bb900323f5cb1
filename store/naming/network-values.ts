// What each key of `networks` holds, and how vendors name and write it.
import type { NetworkKind } from '../../model/config/networks.ts';

interface ValueFormat {
  /** Names of the value's column or field, the best first. */
  readonly headers: readonly string[];
  readonly expected: string;
  /** Gives '' for a vendor's way of writing "unknown", and undefined for a mistake. */
  parse(text: string): string | undefined;
}

const unknownWord = /^([-–—?]*|none|null|\\N|#?n\/a|unknown|not routed|reserved)$/i;
/** The codes that ISO 3166 leaves to its users, and those that MaxMind and Cloudflare give to proxies and satellites. */
const noCountry = /^(ZZ|XX|A1|A2|O1|T1)$/i;

/**
 * A whole number, to which a spreadsheet may have added separators or decimals. A dot before three digits could be
 * either, and is refused.
 */
export function wholeNumber(text: string): string | undefined {
  const digits = /^(\d+|\d{1,3}(?:[,'\s]\d{3})+)(?:[.,]00?)?$/.exec(text)?.[1];
  return digits && String(Number(digits.replace(/\D/g, '')));
}

export const valueFormats: Readonly<Record<NetworkKind, ValueFormat>> = {
  labels: {
    headers: ['label', 'network_label', 'name'],
    expected: 'a label of up to 100 characters',
    parse: (text) => (text.length <= 100 ? text.replace(/\s+/g, ' ').normalize() : undefined),
  },
  asn: {
    headers: ['autonomous_system_number', 'asn', 'as_number', 'label'],
    expected: 'an AS number such as 64496',
    parse(text) {
      if (unknownWord.test(text) || text === 'NA') return '';
      // The owner's name may follow, as in "AS64496 Example".
      const number = wholeNumber(text.replace(/^AS ?/i, '')) ?? /^AS(\d+) \D/i.exec(text)?.[1];
      // AS 0 is reserved for addresses that nobody announces.
      return number === '0' ? '' : Number(number) < 2 ** 32 ? number : undefined;
    },
  },
  country: {
    headers: ['country_iso_code', 'country_code', 'country_short', 'country', 'geoname_id', 'label'],
    expected: 'a two-letter country code',
    parse(text) {
      if (unknownWord.test(text) || noCountry.test(text)) return '';
      return /^[a-z]{2}$/i.test(text) ? text.toUpperCase() : undefined;
    },
  },
};
