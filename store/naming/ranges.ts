// Ranges of addresses, as vendors publish them, and the networks that cover them.
import { isIP } from 'node:net';
import ipaddr from 'ipaddr.js';
import { InputError } from '../../model/errors.ts';

/** Both ends are included. They are IPv6 addresses as numbers, with IPv4 mapped into IPv6. */
export interface AddressRange {
  readonly first: bigint;
  readonly last: bigint;
}

export interface ValuedRange extends AddressRange {
  readonly value: string;
  /** The file, and the line if it has lines. */
  readonly origin: string;
}

export const ipv4Range: AddressRange = { first: 0xffff_0000_0000n, last: 0xffff_ffff_ffffn };

export function formatIpv6(address: bigint): string {
  const digits = address.toString(16).padStart(32, '0');
  return Array.from({ length: 8 }, (_, at) => parseInt(digits.slice(4 * at, 4 * at + 4), 16).toString(16)).join(':');
}

function addressOf(text: string): bigint | undefined {
  if (isIP(text) === 0 || text.includes('%')) return undefined;
  const address = ipaddr.parse(text);
  const { parts } = address instanceof ipaddr.IPv4 ? address.toIPv4MappedAddress() : address;
  return parts.reduce((number, part) => (number << 16n) + BigInt(part), 0n);
}

/** An address written as a number. A spreadsheet may group the digits. */
function numberOf(text: string): bigint | undefined {
  return /^(\d{1,39}|\d{1,3}([,.'\s]\d{3}){2,3})$/.test(text) ? BigInt(text.replace(/\D/g, '')) : undefined;
}

/** Two addresses of one family, or two numbers as IP2Location writes them. The first may not be the greater. */
export function parseAddressRange(firstText: string, lastText: string): AddressRange | undefined {
  let [first, last] = [addressOf(firstText), addressOf(lastText)];
  if (first === undefined && last === undefined) {
    [first, last] = [numberOf(firstText), numberOf(lastText)];
    if (first !== undefined && last !== undefined && last < 1n << 32n)
      [first, last] = [first + ipv4Range.first, last + ipv4Range.first];
  } else if (isIP(firstText) !== isIP(lastText)) return undefined;
  return first !== undefined && last !== undefined && first <= last && last < 1n << 128n ? { first, last } : undefined;
}

/** The fewest networks that make up the range, spelled as `parsePrefix` spells them. */
export function* prefixesOf({ first, last }: AddressRange): Generator<string> {
  const log2 = (number: bigint): number => number.toString(2).length - 1;
  for (let start = first; start <= last;) {
    const hostBits = Math.min(start === 0n ? 128 : log2(start & -start), log2(last - start + 1n));
    yield `${start === 0n ? '::' : formatIpv6(start)}/${128 - hostBits}`;
    start += 1n << BigInt(hostBits);
  }
}

/**
 * Sorts the ranges so that each comes after those that contain it. Refuses two with different values that overlap
 * partly, or are equal.
 */
export function nestRanges(ranges: ValuedRange[]): ValuedRange[] {
  ranges.sort((a, b) => Number(a.first - b.first) || Number(b.last - a.last));
  let open: ValuedRange[] = [];
  for (const range of ranges) {
    open = open.filter(({ last }) => last >= range.first);
    const isSame = ({ first, last }: AddressRange): boolean => first === range.first && last === range.last;
    const rival = open.find((other) => other.value !== range.value && (other.last < range.last || isSame(other)));
    if (rival) {
      throw new InputError(
        `${range.origin}: this range is "${range.value}", and overlaps one that is "${rival.value}" in ${rival.origin}`,
        'A range may lie wholly inside another, and then wins.',
      );
    }
    if (!open.some(isSame)) open.push(range);
  }
  return ranges;
}
