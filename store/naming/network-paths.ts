// The files behind a key of `networks`. Nothing here reads them.
import { readdirSync, statSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import type { PartialConfig } from '../../model/config/index.ts';
import type { NetworkKind } from '../../model/config/networks.ts';
import { InputError } from '../../model/errors.ts';

/** Vendors' names for the files of each kind, the best first, for a folder that holds several kinds. */
const vendorNames: Record<NetworkKind, readonly RegExp[]> = {
  labels: [],
  asn: [/-ASN-Blocks-/i, /asn.*\.mmdb$/i, /isp.*\.mmdb$/i],
  country: [/-(Country|City)-Blocks-/i, /country.*\.mmdb$/i, /city.*\.mmdb$/i],
};

export const isMmdb = (file: string): boolean => /\.mmdb$/i.test(file);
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

function filesIn(kind: NetworkKind, dir: string): string[] {
  const firstToMatch = (names: string[], patterns: readonly RegExp[]): string[] | undefined =>
    patterns.map((pattern) => names.filter((name) => pattern.test(name))).find((found) => found.length > 0);
  const visible = readdirSync(dir).filter((name) => !/^[.~]/.test(name));
  const all = firstToMatch(visible.sort(), [/\.csv$/i, /\.mmdb$/i, /\.tsv$/i]);
  if (!all) throw new InputError(`networks.${kind}: the folder ${dir} has no .csv, .mmdb or .tsv file`);
  return (firstToMatch(all, vendorNames[kind]) ?? all).map((name) => join(dir, name));
}

/** The inode, size and time of this kind's files. It changes when one of them does, and costs no reading. */
export function stampOf(config: PartialConfig, kind: NetworkKind): string {
  const stats = networkFiles(kind, config.networks[kind]).map((file) => statSync(file, { throwIfNoEntry: false }));
  return stats.map((stat) => `${stat?.ino} ${stat?.size} ${stat?.mtimeMs}`).join();
}
