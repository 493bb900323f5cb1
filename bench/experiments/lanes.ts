// Clients behind emulated links. A lane is one client with a link to itself and one connection at a time, so that none
// waits for another's bytes. Many lanes side by side make ten thousand handshakes on a slow network practical.
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { nodeCommand, spawnChild, stopChild } from '../../infra/process/child.ts';
import type { Address } from '../../model/address.ts';
import { CheckError } from '../../model/errors.ts';
import type { Link } from '../../probes/link/link.ts';
import type { NetworkProfile } from '../../probes/link/profiles.ts';
import type { LoadResult } from '../load/result.ts';
import { openLink } from '../../probes/link/open.ts';
import type { Lab } from '../lab.ts';
import { generate, type RunPlan, type Subject } from '../subject.ts';
import type { NodeClientRequest } from './node-client-main.ts';

export type LaneRun = Pick<
  LoadResult,
  | 'connections'
  | 'completed'
  | 'errors'
  | 'full_handshakes'
  | 'resumed_handshakes'
  | 'full_handshake_bytes'
  | 'full_handshake_us'
  | 'first_response_us'
  | 'fetch_us'
  | 'negotiated'
  | 'warnings'
>;

export type Lane = (subject: Pick<Subject, 'server' | 'tls'>, plan: RunPlan) => Promise<LaneRun>;
export type ClientKind = 'generator' | 'node';

/** The most load that all lanes put on the server. More would queue there, and the wait would pass for the network's. */
const mostHandshakesPerS = 25;
const mostLanes = 32;
/** The round trips of one connection: one for TCP, two for TLS 1.2, and one for the request. */
const roundTrips = 4;

function nodeClient(lab: Lab, through: readonly string[]): (request: NodeClientRequest) => Promise<LaneRun> {
  const node = nodeCommand(fileURLToPath(new URL('node-client-main.ts', import.meta.url)));
  const [command = '', ...args] = [...lab.onClientCores, ...through, node.command, ...node.args];
  const child = spawnChild(command, args, { stdio: ['pipe', 'pipe', 'inherit'] });
  const stop = (): Promise<void> => stopChild(child, 1000);
  const onAbort = (): void => void stop();
  lab.signal.addEventListener('abort', onAbort);
  lab.defer(() => (lab.signal.removeEventListener('abort', onAbort), stop()));
  child.stdin!.on('error', () => {});
  const answers: AsyncIterator<string, undefined> = createInterface(child.stdout!)[Symbol.asyncIterator]();
  return async (request) => {
    child.stdin!.write(`${JSON.stringify(request)}\n`);
    const { value } = await answers.next();
    lab.stopIfInterrupted();
    if (value === undefined) throw new CheckError('the Node client ended without an answer');
    return JSON.parse(value) as LaneRun;
  };
}

/** A lane on this link, or on the real network if there is none. */
export function laneOn(lab: Lab, client: ClientKind, link?: Link): Lane {
  const entry = link?.far.wrap('env');
  const through = entry ? [entry.command, ...entry.args] : [];
  const reach = async (address: Address): Promise<Address> => (link ? link.forward(address) : address);
  if (client === 'generator') {
    return async (subject, plan) =>
      generate(lab, subject, { ...plan, concurrency: 1, address: await reach(subject.server.address) }, { through });
  }
  const ask = nodeClient(lab, through);
  return async ({ server, tls }, { connections, path = '/' }) =>
    ask({ address: await reach(server.address), serverName: server.serverName, tls, path, connections });
}

export interface Lanes {
  readonly count: number;
  /** Runs the plan, with its connections divided among the lanes. */
  run(subject: Subject, plan: RunPlan): Promise<LaneRun[]>;
  /** Warns if the links themselves spoiled the times. */
  check(): Promise<void>;
}

/** How many lanes may run together on a network. */
export function lanesAllowed(profile: NetworkProfile | undefined): number {
  const eachS = (roundTrips * (profile?.rttMs ?? 0)) / 1000;
  return Math.max(1, Math.floor(Math.min(mostLanes, mostHandshakesPerS * eachS)));
}

/** Enough lanes for runs of `connections`, each lane making at least `leastEach`. They close with the lab's scope. */
export async function openLanes(
  lab: Lab,
  client: ClientKind,
  profile: NetworkProfile | undefined,
  { connections, leastEach }: { connections: number; leastEach: number },
): Promise<Lanes> {
  const eachMs = roundTrips * (profile?.rttMs ?? 0);
  const count = Math.max(1, Math.min(lanesAllowed(profile), Math.floor(connections / leastEach)));
  const links: Link[] = [];
  while (profile && links.length < count) {
    const link = await openLink(lab.toolbox, profile);
    lab.defer(() => link.close());
    links.push(link);
  }
  const lanes = Array.from({ length: count }, (_, index) => laneOn(lab, client, links[index]));
  return {
    count,
    async run(subject, plan) {
      const runs = lanes.slice(0, plan.connections).map(async (lane, index) => {
        // Lanes that started together would reach the server together, every time.
        await sleep((index * eachMs) / count);
        return lane(subject, { ...plan, connections: Math.ceil((plan.connections - index) / count) });
      });
      await Promise.allSettled(runs);
      return Promise.all(runs);
    },
    async check() {
      const sides = (await Promise.all(links.map((link) => link.stats()))).flatMap(({ up, down }) => [up, down]);
      const lateUs = Math.max(0, ...sides.map((side) => side.lateMeanUs));
      if (sides.some((side) => side.overruns > 0))
        lab.warn('The emulated link dropped packets by overload.', profile?.name);
      if (lateUs > 1000)
        lab.warn(`The emulated link ran ${(lateUs / 1000).toFixed(1)} ms late on average.`, profile?.name);
    },
  };
}
