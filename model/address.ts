import { isIP } from 'node:net';

/** An IP address, without brackets, and a port. */
export interface Address {
  readonly host: string;
  readonly port: number;
}

/** `127.0.0.1:8443`, `[::]:443`, `localhost:8080`, or `:443` for every IPv4 address. */
export function parseAddress(text: string): Address | undefined {
  const match = /^(?:\[(.+)\]|([^:]*)):(\d{1,5})$/.exec(text.trim());
  if (!match) return undefined;
  const written = match[1] ?? match[2] ?? '';
  const host = written === '' ? '0.0.0.0' : written === 'localhost' ? '127.0.0.1' : written;
  const port = Number(match[3]);
  return isIP(host) !== 0 && port >= 1 && port <= 65535 ? { host, port } : undefined;
}

export function formatAddress({ host, port }: Address): string {
  return host.includes(':') ? `[${host}]:${port}` : `${host}:${port}`;
}

export function isLoopback(host: string): boolean {
  return host === '::1' || host === 'localhost' || (isIP(host) === 4 && host.startsWith('127.'));
}

/** Where this machine reaches a listener that may be bound to every address. */
export function dialable({ host, port }: Address): Address {
  return { host: host === '0.0.0.0' ? '127.0.0.1' : host === '::' ? '::1' : host, port };
}
