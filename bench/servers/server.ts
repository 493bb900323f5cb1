import { connect } from 'node:net';
import { join } from 'node:path';
import { supervise } from '../../infra/host/supervisor.ts';
import type { Address } from '../../model/address.ts';
import { CheckError, messageOf } from '../../model/errors.ts';
import type { ClientTls } from '../load/runner.ts';
import type { Lab } from '../lab.ts';

export interface HandshakeCounts {
  readonly full: number;
  readonly resumed: number;
}

export interface Server {
  /** The server's name and version. */
  readonly software: string;
  readonly address: Address;
  readonly serverName: string;
  /** The Host header, where it is not just `serverName`. */
  readonly hostHeader?: string;
  /** Whose CPU time is the server's. Empty if that is not known. */
  readonly pids: readonly number[];
  /** A path that answers with this many bytes. Someone else's server has one path. */
  pathFor(bytes: number): string;
  /** The server's own count of its handshakes so far. */
  counts?(): Promise<HandshakeCounts>;
}

/** A chain and key in PEM files. */
export interface Credentials {
  readonly keyType: string;
  readonly serverName: string;
  readonly chainFile: string;
  readonly keyFile: string;
  readonly rootFile?: string;
}

export type StartServer = (lab: Lab, credentials: Credentials, tls: ClientTls) => Promise<Server>;

function accepts({ host, port }: Address): Promise<boolean> {
  return new Promise((resolve) => {
    const socket = connect(port, host).on('error', () => resolve(false));
    socket.once('connect', () => (socket.end(), resolve(true)));
  });
}

/** Runs a command until the lab closes. Gives its process id once it listens. */
export async function startListener(
  lab: Lab,
  name: string,
  line: readonly string[],
  address: Address,
  isSetUp = (): boolean => true,
): Promise<number> {
  const [command = '', ...args] = line;
  const supervised = await supervise({
    name,
    command,
    args,
    logFile: join(lab.makeDir(), `${name}.log`),
    ready: async () => isSetUp() && accepts(address),
    stopTimeoutMs: 1000,
    notify: (message) => lab.warn(message),
  }).catch((error: unknown) => {
    // Drops the hint, which names a log that is deleted with the lab's folders.
    throw new CheckError(messageOf(error));
  });
  lab.defer(() => supervised.stop());
  return supervised.status().pid!;
}
