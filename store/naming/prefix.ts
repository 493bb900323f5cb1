import { isIP } from 'node:net';
import ipaddr from 'ipaddr.js';

/** Where the store keeps IPv4 addresses: mapped into IPv6. */
export const ipv4Space = '0:0:0:0:0:ffff:0:0/96';

/**
 * One spelling for each network: full IPv6 with the host bits cleared, and IPv4 mapped into it as the store has its
 * addresses. Takes CIDR, a netmask after the slash, or a single address.
 */
export function parsePrefix(text: string): string | undefined {
  const [host = '', mask, ...rest] = text.replace(/[\s[\]]/g, '').split('/');
  // ipaddr.js alone would also take 10.1 for 10.0.0.1, and 010.0.0.1 for 8.0.0.1.
  const family = host.includes('%') ? 0 : isIP(host);
  if (family === 0 || rest.length > 0) return undefined;
  const width = family === 4 ? 32 : 128;
  const written = mask === undefined ? width : lengthOf(mask);
  if (written === undefined || written > width) return undefined;
  const length = written + 128 - width;
  const network = ipaddr.IPv6.networkAddressFromCIDR(`${family === 4 ? '::ffff:' : ''}${host}/${length}`);
  // ClickHouse's dictionary reads the zero address in its short form only.
  return `${network.parts.some(Boolean) ? network.toNormalizedString() : '::'}/${length}`;
}

function lengthOf(mask: string): number | undefined {
  if (/^\d{1,3}$/.test(mask)) return Number(mask);
  return isIP(mask) === 4 ? (ipaddr.IPv4.parse(mask).prefixLengthFromSubnetMask() ?? undefined) : undefined;
}
