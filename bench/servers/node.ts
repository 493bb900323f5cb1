// Servers on Node's own OpenSSL, which has DHE even where the system's is built without it.
import { fileURLToPath } from 'node:url';
import { nodeCommand } from '../../infra/process/child.ts';
import { freePort } from '../../infra/process/ports.ts';
import type { Address } from '../../model/address.ts';
import type { Lab } from '../lab.ts';
import type { NodeServerSettings } from './node-main.ts';
import { type StartServer, startListener } from './server.ts';

async function start(lab: Lab, pin: readonly string[], tls?: NodeServerSettings['tls']) {
  const address = { host: '127.0.0.1', port: await freePort() };
  const script = fileURLToPath(new URL('node-main.ts', import.meta.url));
  const { command, args } = nodeCommand(script, JSON.stringify({ address, tls } satisfies NodeServerSettings));
  return { address, pid: await startListener(lab, 'site', [...pin, command, ...args], address) };
}

const sites = new WeakMap<Lab, Address>();

/** Starts the one test site that all of a lab's edges share, on the clients' cores. */
export async function startPlainSite(lab: Lab): Promise<Address> {
  if (!sites.has(lab)) {
    sites.set(lab, (await start(lab, lab.onClientCores)).address);
    lab.defer(() => sites.delete(lab));
  }
  return sites.get(lab)!;
}

export const startNodeServer: StartServer = async (lab, { serverName, chainFile, keyFile }, { groups }) => {
  const { address, pid } = await start(lab, lab.onServerCore, { chainFile, keyFile, groups: groups?.join(':') });
  const software = `Node ${process.versions.node} (OpenSSL ${process.versions.openssl})`;
  return { software, address, serverName, pids: [pid], pathFor: (bytes) => `/bytes/${bytes}` };
};
