import { isIP } from 'node:net';

export const ipv4Space = '0:0:0:0:0:ffff:0:0/96';

/**
 * One spelling for each network: full IPv6 with the host bits cleared, and IPv4 mapped into it as the store has its
 * addresses. Takes CIDR, a netmask after the slash, or a single address.
 */
export function parsePrefix(text: string): string | undefined {
  const [address = '', mask, ...rest] = text.replace(/[\s[\]]/g, '').split('/');
  const family = address.includes('%') ? 0 : isIP(address);
  if (family === 0 || rest.length > 0) return undefined;
  const width = family === 4 ? 32 : 128;
  const written = mask === undefined ? width : lengthOf(mask);
  if (written === undefined || written > width) return undefined;
  const length = written + 128 - width;
  const groups = (family === 4 ? [0, 0, 0, 0, 0, 0xffff, ...groupsOf(address)] : ipv6Groups(address)).map(
    (group, index) => group & (0xffff0000 >>> Math.min(16, Math.max(0, length - 16 * index))),
  );
  // ClickHouse's dictionary reads the zero address in its short form only.
  return `${groups.some(Boolean) ? groups.map((group) => group.toString(16)).join(':') : '::'}/${length}`;
}

function lengthOf(mask: string): number | undefined {
  if (/^\d{1,3}$/.test(mask)) return Number(mask);
  if (isIP(mask) !== 4) return undefined;
  const bits = groupsOf(mask).map((group) => group.toString(2).padStart(16, '0'));
  return /^(1*)0*$/.exec(bits.join(''))?.[1]?.length;
}

function ipv6Groups(address: string): number[] {
  const [head = [], tail = []] = address.split('::').map((part) => (part ? part.split(':').flatMap(groupsOf) : []));
  return [...head, ...new Array<number>(8 - head.length - tail.length).fill(0), ...tail];
}

/** The 16-bit groups in a dotted quad or one group of hex digits. */
function groupsOf(part: string): number[] {
  if (!part.includes('.')) return [parseInt(part, 16)];
  const [a, b, c, d] = part.split('.').map(Number) as [number, number, number, number];
  return [a * 256 + b, c * 256 + d];
}
