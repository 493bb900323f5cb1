import { isIP } from 'node:net';
import ipaddr from 'ipaddr.js';

/** An IP address, without brackets, and a port. */
export interface Address {
  readonly host: string;
  readonly port: number;
}

/** Parses an IP address strictly. ipaddr.js alone would take 10.1 for 10.0.0.1, and 010.0.0.1 for 8.0.0.1. */
function parseIp(host: string): ipaddr.IPv4 | ipaddr.IPv6 | undefined {
  return isIP(host) !== 0 && ipaddr.isValid(host) ? ipaddr.process(host) : undefined;
}

const hostAliases = new Map([
  ['', '0.0.0.0'],
  ['localhost', '127.0.0.1'],
]);

/** `127.0.0.1:8443`, `[::]:443`, `localhost:8080`, or `:443` for every IPv4 address. */
export function parseAddress(text: string): Address | undefined {
  const [, inBrackets, plain = '', digits] = /^(?:\[(.+)\]|([^:]*)):(\d{1,5})$/.exec(text.trim()) ?? [];
  const host = inBrackets ?? hostAliases.get(plain) ?? plain;
  const port = Number(digits);
  return parseIp(host) && port >= 1 && port <= 65535 ? { host, port } : undefined;
}

export function formatAddress({ host, port }: Address): string {
  return host.includes(':') ? `[${host}]:${port}` : `${host}:${port}`;
}

export function isLoopback(host: string): boolean {
  return host === 'localhost' || parseIp(host)?.range() === 'loopback';
}

/** Where this machine reaches a listener that may be bound to every address. */
export function dialable({ host, port }: Address): Address {
  const ip = parseIp(host);
  if (ip?.range() !== 'unspecified') return { host, port };
  return { host: ip.kind() === 'ipv4' ? '127.0.0.1' : '::1', port };
}
