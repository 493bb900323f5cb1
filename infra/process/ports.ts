import { randomInt } from 'node:crypto';
import { createServer } from 'node:net';
import { type Address, formatAddress } from '../../model/address.ts';
import { codeOf, InputError, messageOf } from '../../model/errors.ts';
import { argumentsOf, listenersOn } from './proc.ts';

function bindError({ host, port }: Address): Promise<unknown> {
  return new Promise((resolve) => {
    const server = createServer().once('error', resolve);
    server.listen(port, host, () => server.close(() => resolve(undefined)));
  });
}

export async function isFree(address: Address): Promise<boolean> {
  return (await bindError(address)) === undefined;
}

/**
 * Reserves a port against every other firstflight on the machine, for as long as this process lives. Two Envoys that
 * were given the same one would both bind it, and share its connections. The reservation is an abstract socket, which
 * leaves nothing behind.
 */
function claim(port: number): Promise<boolean> {
  return new Promise((resolve) => {
    const server = createServer((socket) => socket.destroy()).once('error', () => resolve(false));
    server.unref().listen(`\0firstflight-port-${port}`, () => resolve(true));
  });
}

/** Picks below the kernel's ephemeral range, where an outgoing connection cannot take the port before its owner binds. */
export async function freePort(host = '127.0.0.1'): Promise<number> {
  for (let attempt = 0; attempt < 200; attempt++) {
    const port = randomInt(12_000, 32_000);
    // In a pod of Envoy Gateway's, Envoy starts after us and needs these.
    if (port >= 19_000 && port <= 19_003) continue;
    if ((await isFree({ host, port })) && (await claim(port))) return port;
  }
  throw new InputError(`found no free port on ${host}`);
}

const causes: Record<string, string> = {
  EADDRINUSE: 'another program is listening there',
  EACCES: 'a port below 1024 needs root or CAP_NET_BIND_SERVICE',
  EADDRNOTAVAIL: 'this machine does not have that address',
};

/** The Envoy of firstflight's own edge that listens on the port, if one does. It goes on serving when `up` is killed. */
function edgeOn(port: number): { pid: number; dataDir: string } | undefined {
  return listenersOn(port).flatMap((pid) => {
    const [, flag, file = ''] = argumentsOf(pid);
    const dataDir = flag === '--config-path' && /^(\/.*)\/edge\/envoy\.json$/.exec(file)?.[1];
    return dataDir ? { pid, dataDir } : [];
  })[0];
}

/** Fails if nothing can listen on the address that the config's `key` names. */
export async function requireFree(address: Address, key: string): Promise<void> {
  const error = await bindError(address);
  if (error === undefined) return;
  const failure = `cannot listen on ${formatAddress(address)} (${key})`;
  const edge = codeOf(error) === 'EADDRINUSE' ? edgeOn(address.port) : undefined;
  if (edge) {
    throw new InputError(
      `${failure}: the edge of the data folder ${edge.dataDir} is listening there (Envoy, pid ${edge.pid})`,
      `Stop that folder's up, or change ${key}. If that up was killed, its Envoy goes on serving: ` +
        `set data_dir back to take it over, or end it with: kill ${edge.pid}`,
    );
  }
  throw new InputError(`${failure}: ${causes[codeOf(error) ?? ''] ?? messageOf(error)}`, `Free it, or change ${key}.`);
}
