// MaxMind's binary format, which DB-IP and IPinfo use too.
import { Reader } from 'mmdb-lib';
import type { NetworkKind } from '../../model/config/networks.ts';
import { InputError, messageOf } from '../../model/errors.ts';
import { readUserFile } from '../../model/text.ts';
import { valueFormats } from './network-values.ts';
import { type AddressRange, formatIpv6, ipv4Range, type ValuedRange } from './ranges.ts';

type Fields = Readonly<Record<string, unknown>>;

/** A database shows its IPv4 networks again at these IPv6 addresses: compatible, mapped, Teredo and 6to4. */
const ipv4Copies: readonly AddressRange[] = [
  { first: 0n, last: 0xffff_ffffn },
  ipv4Range,
  { first: 0x2001_0000n << 96n, last: (0x2001_0001n << 96n) - 1n },
  { first: 0x2002n << 112n, last: (0x2003n << 112n) - 1n },
];
/**
 * The size of the cache of decoded records. Many networks share one, but a whole City database would fill the memory.
 */
const cachedRecords = 200_000;

/**
 * A record's value for this kind. MaxMind and DB-IP nest it; IPinfo and others have flat records, like a table's row.
 */
function valueIn(record: Fields, kind: NetworkKind): string | undefined {
  const { country, traits } = record as { country?: Fields; traits?: Fields };
  const names = valueFormats[kind].headers.filter((name) => name !== 'geoname_id');
  const candidates = [kind === 'country' && country?.iso_code, ...names.map((name) => record[name] ?? traits?.[name])];
  return candidates.find((value) => /string|number|bigint/.test(typeof value))?.toString();
}

/**
 * Every network in the database. The library only looks up one address and gives its prefix length, so this steps from
 * one network to the next.
 */
function* networksIn(reader: Reader<never>): Generator<AddressRange & { record: Fields | null }> {
  for (let address = 0; address < 2 ** 32;) {
    const text = `${address >>> 24}.${(address >>> 16) & 255}.${(address >>> 8) & 255}.${address & 255}`;
    const [record, length] = reader.getWithPrefixLength(text);
    const first = ipv4Range.first + BigInt(address);
    address += 2 ** (32 - length);
    yield { first, last: ipv4Range.first + BigInt(address - 1), record };
  }
  for (let first = 0n; reader.metadata.ipVersion === 6 && first < 1n << 128n;) {
    const [record, length] = reader.getWithPrefixLength(formatIpv6(first));
    const last = first + (1n << BigInt(128 - length)) - 1n;
    const copy = ipv4Copies.find((range) => first === range.first && last < range.last);
    if (!copy && first !== ipv4Range.first) yield { first, last, record };
    first = (copy?.last ?? last) + 1n;
  }
}

/** The ranges that have a value. Neighbours with the same one are joined, which shrinks a City database to its countries. */
export function* mmdbRanges(kind: NetworkKind, file: string): Generator<ValuedRange> {
  const bytes = readUserFile(file, `networks.${kind}`);
  const cache = new Map<string | number, unknown>();
  let [run, sample] = [undefined as ValuedRange | undefined, undefined as Fields | undefined];
  try {
    for (const { first, last, record } of networksIn(new Reader<never>(bytes, { cache }))) {
      if (cache.size > cachedRecords) cache.clear();
      sample ??= record ?? undefined;
      const text = record && valueIn(record, kind);
      const value = text ? valueFormats[kind].parse(text) : '';
      if (value === undefined)
        throw new InputError(`${file}: "${text?.slice(0, 120)}" is not ${valueFormats[kind].expected}`);
      if (value === '') continue;
      const joins = run?.value === value && run.last + 1n === first;
      if (run && !joins) yield run;
      run = { first: joins ? run!.first : first, last, value, origin: file };
    }
  } catch (error) {
    if (error instanceof InputError) throw error;
    throw new InputError(
      `${file} is not a whole MaxMind DB file (${messageOf(error)})`,
      'Unpack it, or fetch it again.',
    );
  }
  if (!run) {
    const fields =
      Object.keys(sample ?? {})
        .slice(0, 12)
        .join(', ') || 'nothing';
    throw new InputError(
      `networks.${kind}: no record of ${file} has ${valueFormats[kind].expected}; they hold ${fields}`,
    );
  }
  yield run;
}
