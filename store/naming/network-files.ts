// The user's CSV files: GeoLite2's layouts, or a network and its value on each line.
import { readdirSync, statSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import type { NetworkKind } from '../../model/config/networks.ts';
import { InputError } from '../../model/errors.ts';
import { csvRows } from './csv.ts';
import { parsePrefix } from './prefix.ts';

interface Kind {
  /** Headers of the value's column, the best first. */
  readonly headers: readonly string[];
  readonly expected: string;
  /** Picks GeoLite2's files of this kind out of a folder that holds several kinds. */
  readonly geoLite?: RegExp;
  parse(text: string): string | undefined;
}

const kinds: Record<NetworkKind, Kind> = {
  labels: {
    headers: ['label', 'network_label', 'name'],
    expected: 'a label of up to 100 characters',
    parse: (text) => (text.length <= 100 ? text.replace(/\s+/g, ' ').normalize() : undefined),
  },
  asn: {
    headers: ['autonomous_system_number', 'asn', 'as_number', 'label'],
    expected: 'an AS number such as 64496',
    geoLite: /-ASN-Blocks-/i,
    parse(text) {
      const number = wholeNumber(text.replace(/^AS ?/i, ''));
      return number !== undefined && Number(number) < 2 ** 32 ? number : undefined;
    },
  },
  country: {
    headers: ['country_iso_code', 'country_code', 'country', 'geoname_id', 'label'],
    expected: 'a two-letter country code',
    geoLite: /-(Country|City)-Blocks-/i,
    parse: (text) => (/^[a-z]{2}$/i.test(text) ? text.toUpperCase() : undefined),
  },
};

const networkHeaders = ['network', 'cidr', 'prefix', 'subnet'];
const headerOf = (cell: string): string => cell.toLowerCase().replace(/[\s-]+/g, '_');
const isLocations = (file: string): boolean => /locations/i.test(basename(file)) && /geo/i.test(basename(file));

/** A spreadsheet may group the digits, or add decimals. A dot before three digits could be either, and is refused. */
function wholeNumber(text: string): string | undefined {
  const digits = /^(\d+|\d{1,3}(?:[,'\s]\d{3})+)(?:[.,]00?)?$/.exec(text)?.[1];
  return digits && String(Number(digits.replace(/\D/g, '')));
}

/** The files behind a config key: folders opened, and GeoLite2's locations found beside its country blocks. */
export function networkFiles(kind: NetworkKind, paths: readonly string[]): string[] {
  const files = paths.flatMap((path) => {
    if (!statSync(path, { throwIfNoEntry: false })?.isDirectory()) return [path];
    const all = csvFilesIn(path);
    const own = all.filter((file) => kinds[kind].geoLite?.test(basename(file)));
    if (all.length === 0) throw new InputError(`networks.${kind}: the folder ${path} has no .csv file`);
    return own.length > 0 ? own : all;
  });
  if (kind !== 'country' || files.some(isLocations)) return files;
  const locations = files.flatMap((file) => {
    const beside = join(dirname(file), basename(file).replace(/Blocks-.*$/i, 'Locations-en.csv'));
    return beside !== file && statSync(beside, { throwIfNoEntry: false }) ? [beside] : [];
  });
  return [...new Set([...files, ...locations])];
}

function csvFilesIn(dir: string): string[] {
  const names = readdirSync(dir).filter((name) => /^[^.~].*\.csv$/i.test(name));
  return names.sort().map((name) => join(dir, name));
}

/** From each network to its value, which is empty where the file says that it is unknown. */
export async function readNetworks(kind: NetworkKind, files: readonly string[]): Promise<Map<string, string>> {
  const countries = new Map<string, string>();
  const blocks: string[] = [];
  for (const file of files) if (kind !== 'country' || !(await readLocations(file, countries))) blocks.push(file);
  if (files.length > 0 && blocks.length === 0) {
    throw new InputError(`networks.country: ${files[0]} has locations only`, "Name GeoLite2's Blocks files too.");
  }
  const networks = new Map<string, string>();
  for (const file of blocks) await readBlocks(kind, file, countries, networks);
  return networks;
}

/** False if the file is not a table of locations. */
async function readLocations(file: string, countries: Map<string, string>): Promise<boolean> {
  let columns: [number, number] | undefined;
  for await (const { cells, line } of csvRows(file, 'networks.country', (cell) => headerOf(cell) === 'geoname_id')) {
    if (columns) {
      countries.set(wholeNumber(cells[columns[0]] ?? '') ?? '', cells[columns[1]] ?? '');
      continue;
    }
    const headers = cells.map(headerOf);
    if (line > 50 || headers.some((header) => networkHeaders.includes(header))) return false;
    const found: [number, number] = [headers.indexOf('geoname_id'), headers.indexOf('country_iso_code')];
    if (!found.includes(-1)) columns = found;
  }
  return columns !== undefined;
}

interface Columns {
  readonly network: number;
  readonly value: number;
  /** Cells beyond this are a sign of a delimiter inside an unquoted value. */
  readonly width: number;
  readonly byGeonameId: boolean;
}

async function readBlocks(
  kind: NetworkKind,
  file: string,
  countries: ReadonlyMap<string, string>,
  networks: Map<string, string>,
): Promise<void> {
  const isKey = (cell: string): boolean => networkHeaders.includes(headerOf(cell)) || parsePrefix(cell) !== undefined;
  let columns: Columns | undefined;
  for await (const { cells, line } of csvRows(file, `networks.${kind}`, isKey)) {
    const refuse = (message: string, hint?: string): InputError => new InputError(`${file}:${line}: ${message}`, hint);
    // A header comes again where files were joined.
    const header = columns && parsePrefix(cells[columns.network] ?? '') ? undefined : columnsOf(kind, cells, refuse);
    if (header) {
      columns = header;
      continue;
    }
    // Without a header, the network comes first. Lines above that are titles, unless one looks like a mistyped network.
    const first = cells.findIndex((cell) => /^[\da-f]*(\.\d+\.\d+\.|:[\da-f]*:)/i.test(cell));
    columns ??= first < 0 ? undefined : { network: first, value: first + 1, width: first + 2, byGeonameId: false };
    if (!columns) continue;

    const [written, cell] = [cells[columns.network] ?? '', cells[columns.value]];
    const prefix = parsePrefix(written);
    if (!prefix) throw refuse(`"${written}" is not a network such as 192.0.2.0/24 or 2001:db8::/32`);
    if (cell === undefined) throw refuse(`${written} has no value beside it`);
    const spilled = cells.slice(Math.max(columns.width, columns.value + 1));
    if (
      kind === 'labels'
        ? spilled.some(Boolean)
        : columns.value === columns.width - 1 && /^\d{3}$/.test(spilled[0] ?? '')
    ) {
      throw refuse('the line has more cells than expected', 'Quote a value that holds the delimiter, or add a header.');
    }
    const text = columns.byGeonameId && cell !== '' ? countries.get(wholeNumber(cell) ?? cell) : cell;
    if (text === undefined) {
      throw refuse(`no locations file has the geoname_id ${cell}`, "Add GeoLite2's Locations-en.csv of the same date.");
    }
    const value = text === '' ? '' : kinds[kind].parse(text);
    if (value === undefined) throw refuse(`"${text.slice(0, 120)}" is not ${kinds[kind].expected}`);
    const earlier = networks.get(prefix) ?? value;
    if (earlier !== value) throw refuse(`${written} is "${value}" here, and "${earlier}" on an earlier line or file`);
    networks.set(prefix, value);
  }
  if (!columns)
    throw new InputError(`${file} has no networks`, `Each line needs a network and ${kinds[kind].expected}.`);
}

/** Undefined if the row is no header. */
function columnsOf(kind: NetworkKind, cells: string[], refuse: (message: string) => InputError): Columns | undefined {
  const headers = cells.map(headerOf);
  const network = headers.findIndex((header) => networkHeaders.includes(header));
  const others = headers.filter((header, index) => header !== '' && index !== network);
  if (network < 0 || others.length === 0 || cells.some((cell) => parsePrefix(cell))) return undefined;
  const name = kinds[kind].headers.find((header) => others.includes(header)) ?? (others.length === 1 && others[0]);
  if (!name) throw refuse(`the header has no column named ${kinds[kind].headers.join(' or ')}`);
  return {
    network,
    value: headers.indexOf(name),
    width: cells.length,
    byGeonameId: name === 'geoname_id' && kind === 'country',
  };
}
