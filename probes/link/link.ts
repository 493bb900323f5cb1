// Drives the link program in src/.
import { type ChildProcessWithoutNullStreams, spawn } from 'node:child_process';
import { randomInt } from 'node:crypto';
import { lookup } from 'node:dns/promises';
import { createInterface } from 'node:readline';
import { type Address, dialable, formatAddress } from '../../model/address.ts';
import { CheckError, InputError, messageOf } from '../../model/errors.ts';
import { type NetworkProfile, queueBytesOf } from './profiles.ts';
import { type LinkStats, inaccuracyOf } from './stats.ts';

/** This machine does not let this user make network namespaces. */
export class LinkUnavailableError extends CheckError {}

export interface Command {
  readonly command: string;
  readonly args: string[];
}

export interface LinkSide {
  /** Where the other side reaches this one. */
  readonly host: string;
  /** Runs `command` on this side. The process id and open descriptors stay the same. */
  wrap(command: string, args?: readonly string[]): Command;
}

function sideOf(program: string, handle: string, host: string): LinkSide {
  return {
    host,
    wrap: (command, args = []) => ({ command: program, args: ['enter', handle, command, ...args] }),
  };
}

/** The link program's process. It answers requests in order, a line each. */
class Channel {
  readonly child: ChildProcessWithoutNullStreams;
  readonly ended: Promise<void>;
  readonly #lines: AsyncIterator<string, undefined>;
  #stderr = '';

  constructor({ command, args }: Command) {
    // A process group of its own shields it from Ctrl-C: it must live to clean up, which it does when its stdin ends.
    this.child = spawn(command, args, { detached: true, env: {} });
    this.child.stdin.on('error', () => {});
    this.child.on('error', (error) => (this.#stderr += error.message));
    this.child.stderr.setEncoding('utf8').on('data', (text: string) => (this.#stderr += text));
    this.ended = new Promise((resolve) => this.child.once('close', () => resolve()));
    this.#lines = createInterface(this.child.stdout)[Symbol.asyncIterator]();
  }

  async ask<Answer extends object>(request?: string): Promise<Answer> {
    if (request) this.child.stdin.write(`${request}\n`);
    const { value } = await this.#lines.next();
    if (value === undefined) {
      await this.ended;
      throw new CheckError(this.#stderr.trim() || 'the emulated link has ended');
    }
    const answer = JSON.parse(value) as Answer & { error?: string };
    if (answer.error) throw new CheckError(`the emulated link cannot ${request}: ${answer.error}`);
    return answer;
  }
}

const overIpv4 = (server: Address): Address => dialable(server.host === '::' ? { ...server, host: '0.0.0.0' } : server);

async function lookUp({ host, port }: Address): Promise<string[]> {
  const found = await lookup(host, { all: true, order: 'ipv4first' }).catch((error: unknown) => {
    throw new CheckError(`cannot look up ${host}: ${messageOf(error)}`);
  });
  // The relay encodes the link's RTT in its loopback source address, and IPv6 has only one of those.
  const usable = found.filter(({ address }) => address !== '::1');
  if (usable.length === 0) throw new InputError('an emulated network cannot reach ::1', 'Use 127.0.0.1.');
  return usable.map(({ address }) => formatAddress({ host: address, port }));
}

interface Greeting {
  readonly near: string;
  readonly far: string;
  readonly unprivileged: boolean;
}

/** Two network namespaces, and an emulated network between them. */
export class Link {
  readonly profile: NetworkProfile;
  /** The clients' side. It reaches `near` and the forwarded addresses, and nothing else. */
  readonly far: LinkSide;
  /** The servers' side, for a server whose own sockets must see the link. */
  readonly near: LinkSide;
  /** Whether it is in a user namespace. */
  readonly unprivileged: boolean;
  readonly #channel: Channel;
  #checkAccuracy: (() => Promise<void>) | undefined;
  readonly #hosts: string[] = [];
  readonly #lookups = new Map<string, string[]>();
  readonly #relays = new Map<string, Promise<Address>>();

  private constructor(program: string, profile: NetworkProfile, channel: Channel, greeting: Greeting) {
    this.profile = profile;
    this.far = sideOf(program, greeting.far, '198.18.0.2');
    this.near = sideOf(program, greeting.near, '198.18.0.1');
    this.unprivileged = greeting.unprivileged;
    this.#channel = channel;
  }

  /** `seed` decides the jitter and which packets are lost. */
  static async open(program: string, profile: NetworkProfile, seed = randomInt(2 ** 32)): Promise<Link> {
    const { rttMs, jitterMs = 0, lossPercent = 0, downKbps = 0, upKbps = 0 } = profile;
    const settings = [rttMs, jitterMs, lossPercent, downKbps, upKbps, queueBytesOf(profile), seed];
    const channel = new Channel({ command: program, args: ['run', ...settings.map(String)] });
    const greeting = await channel.ask<Greeting>().catch((error: unknown) => {
      throw new LinkUnavailableError(
        `this machine cannot emulate a network (${messageOf(error)})`,
        'That takes root with CAP_SYS_ADMIN, CAP_NET_ADMIN and CAP_NET_RAW, or unprivileged user namespaces.',
      );
    });
    const link = new Link(program, profile, channel, greeting);
    if (profile.tcp === undefined) return link;
    await channel.ask(`congestion ${profile.tcp}`).catch(async () => {
      await link.close();
      throw new InputError(
        `network ${profile.name}: this machine cannot send with ${profile.tcp}`,
        'The kernel names those that it has loaded in net.ipv4.tcp_available_congestion_control.',
      );
    });
    return link;
  }

  get alive(): boolean {
    const { exitCode, signalCode } = this.#channel.child;
    return exitCode === null && signalCode === null;
  }

  /** The address at which the far side reaches `server`, over the link. A name is looked up once, here. */
  forward(server: Address): Promise<Address> {
    const { host, port } = overIpv4(server);
    if (!this.#hosts.includes(host)) this.#hosts.push(host);
    const index = this.#hosts.indexOf(host) + 1;
    const there = { host: `198.19.${index >> 8}.${index & 255}`, port };
    const key = formatAddress(there);
    const relay =
      this.#relays.get(key) ??
      this.#route(there, server).then(
        () => there,
        (error: unknown) => {
          this.#relays.delete(key);
          throw error;
        },
      );
    this.#relays.set(key, relay);
    return relay;
  }

  /** From now on, new connections to the address that `forward(first)` gives go to `server`. */
  async redirect(first: Address, server: Address): Promise<void> {
    await this.#route(await this.forward(first), server);
  }

  stats(): Promise<LinkStats> {
    return this.#channel.ask('stats');
  }

  /** Calls `warn` at most once, if this machine turns out too busy for the link to keep to its profile. */
  watch(warn: (message: string) => void): void {
    let hasWarned = false;
    this.#checkAccuracy = async () => {
      const inaccuracy = await this.stats().then(
        (stats) => inaccuracyOf(this.profile, stats),
        () => undefined,
      );
      if (inaccuracy === undefined || hasWarned) return;
      hasWarned = true;
      warn(`This machine is too busy to emulate ${this.profile.name} exactly: ${inaccuracy}.`);
    };
    const timer = setInterval(() => void this.#checkAccuracy?.(), 10_000).unref();
    void this.#channel.ended.then(() => clearInterval(timer));
  }

  /** Also kills whatever still runs on either side. */
  async close(): Promise<void> {
    await this.#checkAccuracy?.();
    this.#channel.child.stdin.end();
    await this.#channel.ended;
  }

  async #serversFor(server: Address): Promise<string[]> {
    const key = formatAddress(server);
    const servers = this.#lookups.get(key) ?? (await lookUp(overIpv4(server)));
    this.#lookups.set(key, servers);
    return servers;
  }

  /** Has the link program relay new connections to `there` on to `server`. */
  async #route(there: Address, server: Address): Promise<void> {
    await this.#channel.ask(['forward', formatAddress(there), ...(await this.#serversFor(server))].join(' '));
  }
}
