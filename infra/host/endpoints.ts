import { join } from 'node:path';
import { readIfPresent, writeAtomically } from '../files.ts';
import { freePort, isFree, requireFree } from '../process/ports.ts';
import { type Address, formatAddress, parseAddress } from '../../model/address.ts';

const fileIn = (dataDir: string): string => join(dataDir, 'endpoints.json');

/** Where each listener was at its last start. */
export function recordedEndpoints(dataDir: string): Record<string, string> {
  try {
    return JSON.parse(readIfPresent(fileIn(dataDir)) ?? '{}') as Record<string, string>;
  } catch (error) {
    if (error instanceof SyntaxError) return {};
    throw error;
  }
}

/** The configured address, or a loopback port that stays the same over restarts, for bookmarks and SQL clients. */
export async function claimEndpoint(dataDir: string, name: string, configured?: Address): Promise<Address> {
  let address = configured;
  if (address) {
    await requireFree(address, name.startsWith('probe.') ? `the probe port of ${name.slice(6)}` : `${name}.listen`);
  } else {
    const last = parseAddress(recordedEndpoints(dataDir)[name] ?? '');
    const host = '127.0.0.1';
    address = last?.host === host && (await isFree(last)) ? last : { host, port: await freePort() };
  }
  const recorded = recordedEndpoints(dataDir);
  if (recorded[name] !== formatAddress(address)) {
    writeAtomically(fileIn(dataDir), JSON.stringify({ ...recorded, [name]: formatAddress(address) }, null, 2));
  }
  return address;
}
