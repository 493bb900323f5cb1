// The files behind a key of `networks`, and the value that they give each network.
import { readdirSync, statSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { setImmediate as yieldToOthers } from 'node:timers/promises';
import type { NetworkKind } from '../../model/config/networks.ts';
import { InputError } from '../../model/errors.ts';
import { mmdbRanges } from './mmdb.ts';
import { readLocations, tableLines } from './network-table.ts';
import { nestRanges, prefixesOf, type ValuedRange } from './ranges.ts';

/** The largest vendors' files have a few million networks in 150 MB as .mmdb, or 300 MB as a table. */
const largestFileBytes = 500e6;
const mostNetworks = 15e6;

/** Vendors' names for the files of each kind, the best first, for a folder that holds several kinds. */
const vendorNames: Record<NetworkKind, readonly RegExp[]> = {
  labels: [],
  asn: [/-ASN-Blocks-/i, /asn.*\.mmdb$/i, /isp.*\.mmdb$/i],
  country: [/-(Country|City)-Blocks-/i, /country.*\.mmdb$/i, /city.*\.mmdb$/i],
};

const isMmdb = (file: string): boolean => /\.mmdb$/i.test(file);
const isLocations = (file: string): boolean => /locations/i.test(basename(file)) && /geo/i.test(basename(file));

/** The files behind a config key: folders opened, and GeoLite2's locations found beside its country blocks. */
export function networkFiles(kind: NetworkKind, paths: readonly string[]): string[] {
  const files = paths.flatMap((path) =>
    statSync(path, { throwIfNoEntry: false })?.isDirectory() ? filesIn(kind, path) : [path],
  );
  if (kind !== 'country' || files.some(isLocations)) return files;
  const locations = files.flatMap((file) => {
    const beside = join(dirname(file), basename(file).replace(/Blocks-.*$/i, 'Locations-en.csv'));
    return beside !== file && statSync(beside, { throwIfNoEntry: false }) ? [beside] : [];
  });
  return [...new Set([...files, ...locations])];
}

export function requireSizes(files: readonly string[]): void {
  for (const file of files) {
    const bytes = statSync(file, { throwIfNoEntry: false })?.size ?? 0;
    if (bytes > largestFileBytes) {
      const sizes = `${Math.ceil(bytes / 1e6)} MB, and the limit is ${largestFileBytes / 1e6} MB`;
      throw new InputError(`${file} has ${sizes}`, "Use the vendor's .mmdb file, or its country table.");
    }
  }
}

function filesIn(kind: NetworkKind, dir: string): string[] {
  const firstToMatch = (names: string[], patterns: readonly RegExp[]): string[] | undefined =>
    patterns.map((pattern) => names.filter((name) => pattern.test(name))).find((found) => found.length > 0);
  const visible = readdirSync(dir).filter((name) => !/^[.~]/.test(name));
  const all = firstToMatch(visible.sort(), [/\.csv$/i, /\.mmdb$/i, /\.tsv$/i]);
  if (!all) throw new InputError(`networks.${kind}: the folder ${dir} has no .csv, .mmdb or .tsv file`);
  return (firstToMatch(all, vendorNames[kind]) ?? all).map((name) => join(dir, name));
}

/** From each network to its value, which is empty where the file says that it is unknown. */
export async function readNetworks(kind: NetworkKind, files: readonly string[]): Promise<Map<string, string>> {
  const countries = new Map<string, string>();
  const sources: string[] = [];
  for (const file of files)
    if (kind !== 'country' || isMmdb(file) || !(await readLocations(file, countries))) sources.push(file);
  if (files.length > 0 && sources.length === 0) {
    throw new InputError(`networks.country: ${files[0]} has locations only`, "Name GeoLite2's Blocks files too.");
  }

  const named = new Map<string, string>();
  const ranges: ValuedRange[] = [];
  const requireRoom = (count: number): void => {
    if (count > mostNetworks) throw new InputError(`networks.${kind} has over ${mostNetworks / 1e6} million networks`);
  };
  for (const file of sources.filter(isMmdb))
    for await (const range of mmdbRanges(kind, file)) requireRoom(ranges.push(range));
  for (const file of sources.filter((source) => !isMmdb(source))) {
    for await (const { addresses, written, value, origin } of tableLines(kind, file, countries)) {
      requireRoom(named.size + ranges.length);
      if (typeof addresses !== 'string') {
        ranges.push({ ...addresses, value, origin });
        continue;
      }
      const earlier = named.get(addresses) ?? value;
      if (earlier !== value)
        throw new InputError(`${origin}: ${written} is "${value}" here, and "${earlier}" on an earlier line or file`);
      named.set(addresses, value);
    }
  }
  if (ranges.length === 0) return named;

  // Where two give the same network, the inner range wins, and a line that names that very network wins over both.
  const networks = new Map<string, string>();
  for (const [index, range] of nestRanges(ranges).entries()) {
    for (const prefix of prefixesOf(range)) networks.set(prefix, range.value);
    requireRoom(networks.size + named.size);
    if (index % 5000 === 0) await yieldToOthers();
  }
  for (const [prefix, value] of named) networks.set(prefix, value);
  return networks;
}
