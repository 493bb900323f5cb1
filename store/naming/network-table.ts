// A table with a network or a range of addresses on each line, and its value.
import type { NetworkKind } from '../../model/config/networks.ts';
import { InputError } from '../../model/errors.ts';
import { isMisencoded, saveAsUtf8 } from '../../model/text.ts';
import { csvRows } from './csv.ts';
import { valueFormats, wholeNumber } from './network-values.ts';
import { parsePrefix } from './prefix.ts';
import { type AddressRange, ipv4Range, parseAddressRange } from './ranges.ts';

export interface TableLine {
  /** A network as `parsePrefix` spells it, or a range. */
  readonly addresses: string | AddressRange;
  readonly written: string;
  readonly value: string;
  /** The file and the line. */
  readonly origin: string;
}

interface Columns {
  /** The network, or a range's first address. */
  readonly network: number;
  /** A range's last address. */
  readonly last?: number;
  readonly value: number;
  /** Cells beyond this are a sign of a delimiter inside an unquoted value. */
  readonly width: number;
  readonly byGeonameId?: boolean;
}

const networkHeader = /^(network|cidr|prefix|subnet)$/;
const rangeHeader = /^(ip_|address_)?range$/;
const firstHeader = /^(ip_)?(range_|network_)?(start|first|from|begin)(_?ip)?(_address)?$/;
const lastHeader = /^(ip_)?(range_|network_)?(end|last|to)(_?ip)?(_address)?$/;
const continents = /^(AF|AN|AS|EU|NA|OC|SA|ZZ)$/;
const headerOf = (cell: string): string => cell.toLowerCase().replace(/[\s-]+/g, '_');

/** Adds GeoLite2's countries by their geoname_id. False if the file is not a table of locations. */
export async function readLocations(file: string, countries: Map<string, string>): Promise<boolean> {
  let columns: [number, number] | undefined;
  for await (const { cells, line } of csvRows(file, 'networks.country')) {
    if (columns) {
      countries.set(wholeNumber(cells[columns[0]] ?? '') ?? '', cells[columns[1]] ?? '');
      continue;
    }
    const headers = cells.map(headerOf);
    if (line > 50 || headers.some((header) => networkHeader.test(header) || firstHeader.test(header))) return false;
    const found: [number, number] = [headers.indexOf('geoname_id'), headers.indexOf('country_iso_code')];
    if (!found.includes(-1)) columns = found;
  }
  return columns !== undefined;
}

function addressesIn(
  cells: readonly string[],
  { network, last }: Pick<Columns, 'network' | 'last'>,
): string | AddressRange | undefined {
  const cell = cells[network] ?? '';
  if (last !== undefined) return parseAddressRange(cell, cells[last] ?? '');
  const ends = /^(\S*[.:]\S*?)\s*[-–]\s*(\S+)$/.exec(cell);
  return ends ? parseAddressRange(ends[1]!, ends[2]!) : parsePrefix(cell);
}

export async function* tableLines(
  kind: NetworkKind,
  file: string,
  countries: ReadonlyMap<string, string>,
): AsyncGenerator<TableLine> {
  const format = valueFormats[kind];
  let columns: Columns | undefined;
  for await (const { cells, line } of csvRows(file, `networks.${kind}`)) {
    const origin = `${file}:${line}`;
    const refuse = (message: string, hint?: string): InputError => new InputError(`${origin}: ${message}`, hint);
    let addresses = columns && addressesIn(cells, columns);
    // A header comes again where files were joined.
    const header = addresses ? undefined : columnsByHeader(kind, cells, refuse);
    if (header) {
      columns = header;
      continue;
    }
    // Lines above the first network are titles.
    columns ??= columnsByContent(kind, cells);
    if (!columns) continue;

    addresses ??= addressesIn(cells, columns);
    const written = [columns.network, columns.last ?? []]
      .flat()
      .map((at) => cells[at] ?? '')
      .join(' to ')
      .slice(0, 120);
    if (!addresses) {
      const isRange = columns.last !== undefined || /[-–]/.test(written);
      const expected = isRange
        ? 'a range such as 192.0.2.0 to 192.0.2.99'
        : 'a network such as 192.0.2.0/24 or 2001:db8::/32';
      const hint = 'The delimiter is unclear. Begin with a header line, and use one delimiter throughout.';
      throw refuse(`"${written}" is not ${expected}`, /[\t;|,]/.test(written) ? hint : undefined);
    }
    const cell = cells[columns.value];
    if (cell === undefined) throw refuse(`${written} has no value beside it`);
    if (isMisencoded(cell)) throw refuse('this is not UTF-8', saveAsUtf8);
    const spilled = cells.slice(Math.max(columns.width, columns.value + 1));
    const isSplitNumber = columns.value === columns.width - 1 && /^\d{3}$/.test(spilled[0] ?? '');
    if (kind === 'labels' ? spilled.some(Boolean) : isSplitNumber)
      throw refuse('the line has more cells than expected', 'Quote a value that holds the delimiter, or add a header.');
    const text = columns.byGeonameId && cell !== '' ? countries.get(wholeNumber(cell) ?? cell) : cell;
    if (text === undefined)
      throw refuse(`no locations file has the geoname_id ${cell}`, "Add GeoLite2's Locations-en.csv of the same date.");
    const value = format.parse(text);
    if (value === undefined) throw refuse(`"${text.slice(0, 120)}" is not ${format.expected}`);
    yield { addresses, written, value, origin };
  }
  if (!columns)
    throw new InputError(`${file} has no networks`, `Each line needs a network or a range, and ${format.expected}.`);
}

/** Undefined if the row is no header. */
function columnsByHeader(
  kind: NetworkKind,
  cells: string[],
  refuse: (message: string) => InputError,
): Columns | undefined {
  const headers = cells.map(headerOf);
  const find = (pattern: RegExp): number | undefined => {
    const at = headers.findIndex((header) => pattern.test(header));
    return at < 0 ? undefined : at;
  };
  const [cidr, first] = [find(networkHeader), find(firstHeader)];
  const last = cidr === undefined && first !== undefined ? find(lastHeader) : undefined;
  const network = cidr ?? (last === undefined ? find(rangeHeader) : first);
  const others = headers.filter((header, index) => header !== '' && index !== network && index !== last);
  if (network === undefined || others.length === 0 || cells.some((cell) => parsePrefix(cell))) return undefined;
  const known = valueFormats[kind].headers;
  const name = known.find((header) => others.includes(header)) ?? (others.length === 1 && others[0]);
  if (!name) throw refuse(`the header has no column named ${known.join(' or ')}`);
  const byGeonameId = name === 'geoname_id' && kind === 'country';
  return { network, last, value: headers.indexOf(name), width: cells.length, byGeonameId };
}

/** For a table without a header, from its first line that has what looks like an address, if only a mistyped one. */
function columnsByContent(kind: NetworkKind, cells: string[]): Columns | undefined {
  const looksLikeAddress = (cell = ''): boolean => /^[\da-f]*(\.\d+\.\d+\.|:[\da-f]*:)/i.test(cell);
  const start = cells.findIndex(Boolean);
  const numbers = parseAddressRange(cells[start]!, cells[start + 1] ?? '');
  // Addresses as numbers reach at least the end of 0.0.0.0/8, unlike two years in a title.
  const byNumbers = (numbers !== undefined && numbers.last >= ipv4Range.first + 0xff_ffffn) || numbers?.first === 0n;
  const network = byNumbers ? start : cells.findIndex(looksLikeAddress);
  if (network < 0) return undefined;
  const isRange = (byNumbers || looksLikeAddress(cells[network + 1])) && cells.length > network + 2;
  if (!isRange || cells[network]!.includes('/')) return { network, value: network + 1, width: network + 2 };

  // Vendors put other things before the value: the range again, as a network or as numbers, an AS number, or a continent.
  const range = parseAddressRange(cells[network]!, cells[network + 1]!);
  let value = network + 2;
  const again = parseAddressRange(cells[value]!, cells[value + 1] ?? '');
  if (again && again.first === range?.first && again.last === range.last) value += 2;
  if (kind !== 'labels' && parsePrefix(cells[value] ?? '')) value++;
  if (kind === 'country') {
    const [cell = '', next = ''] = cells.slice(value);
    if (/^\d+$/.test(cell) || (continents.test(cell) && /^[A-Z]{2}$/.test(next))) value++;
  }
  return { network, last: network + 1, value, width: value + 1 };
}
