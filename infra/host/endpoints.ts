import { join } from 'node:path';
import { readIfPresent, writeAtomically } from '../files.ts';
import { freePort, isFree, requireFree } from '../process/ports.ts';
import { type Address, formatAddress, parseAddress } from '../../model/address.ts';

const fileIn = (dataDir: string): string => join(dataDir, 'endpoints.json');

/** Where each listener was at its last start. */
export function recordedEndpoints(dataDir: string): Record<string, string> {
  try {
    const entries = Object.entries((JSON.parse(readIfPresent(fileIn(dataDir)) ?? '{}') as object | null) ?? {});
    return Object.fromEntries(entries.filter(([, address]) => typeof address === 'string'));
  } catch (error) {
    if (error instanceof SyntaxError) return {};
    throw error;
  }
}

/** The configured address, or a loopback port that stays the same over restarts, for bookmarks and SQL clients. */
export async function chooseEndpoint(dataDir: string, name: string, configured?: Address): Promise<Address> {
  if (configured) {
    await requireFree(configured, keyOf(name));
    return configured;
  }
  const last = parseAddress(recordedEndpoints(dataDir)[name] ?? '');
  const host = '127.0.0.1';
  return last?.host === host && (await isFree(last)) ? last : { host, port: await freePort() };
}

function keyOf(name: string): string {
  if (name.startsWith('probe.')) return `the probe port of ${name.slice('probe.'.length)}`;
  return name === 'edge.health' ? 'edge.health_listen' : `${name}.listen`;
}

export function recordEndpoint(dataDir: string, name: string, address: Address | undefined): void {
  const [recorded, text] = [recordedEndpoints(dataDir), address && formatAddress(address)];
  if (recorded[name] !== text) writeAtomically(fileIn(dataDir), JSON.stringify({ ...recorded, [name]: text }, null, 2));
}

export async function claimEndpoint(dataDir: string, name: string, configured?: Address): Promise<Address> {
  const address = await chooseEndpoint(dataDir, name, configured);
  recordEndpoint(dataDir, name, address);
  return address;
}
