// Simulated visitors: real TLS connections, each visitor from a loopback address of its own.
import { createHash } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect, createSecureContext, type SecureContext } from 'node:tls';
import { type Address, isLoopback } from '../../model/address.ts';
import { codeOf, InputError } from '../../model/errors.ts';
import type { VisitorKind } from './kinds.ts';

/** The visitors' source addresses. All of 127/8 is local on Linux, and the emulated link uses 127.192.0.0/10. */
export const crowdNetwork = '127.64.0.0/10';

export interface CrowdOptions {
  readonly edge: Address;
  readonly hostname: string;
  /** In PEM. */
  readonly roots: { readonly rsa: string; readonly ecdsa: string };
  readonly kinds: readonly VisitorKind[];
  readonly visitors: number;
  /** An upper limit: a busy machine reaches less. */
  readonly visitorsPerSecond: number;
  /** Numbers the first visitor. A visitor's number gives its address. */
  readonly firstVisitor?: number;
  readonly seed?: number;
  readonly signal?: AbortSignal;
}

/** What the visitors of one kind counted themselves, independently of the edge's records. */
export interface KindTally {
  visitors: number;
  connections: number;
  resumed: number;
  /** Full handshakes in which the certificate had an elliptic-curve key, trusted or not. */
  ecdsa: number;
  /** Visitors whose first try failed, and those of them whose second did too. */
  turnedAway: number;
  lockedOut: number;
  errors: Record<string, number>;
}

/** How many visitors connect at once. With more, handshakes would be timed while they queue in this process. */
const concurrency = 3;
const connectionDeadlineMs = 15_000;

export function visitorAddress(index: number): string {
  const host = index % 250;
  const block = Math.floor(index / 250);
  return `127.${64 + ((block >> 8) & 63)}.${block & 255}.${host + 1}`;
}

/** A visitor's kind and number of pages. They depend only on the seed and the index, not on the order of service. */
export function drawVisitor(
  kinds: readonly VisitorKind[],
  seed: number,
  index: number,
): { kind: VisitorKind; pages: number } {
  const random = createHash('sha256').update(`${seed}/${index}`).digest();
  let draw = (random.readUInt32BE(0) / 2 ** 32) * kinds.reduce((sum, { weight }) => sum + weight, 0);
  const kind = kinds.find(({ weight }) => (draw -= weight) < 0)!;
  // Pareto: three in four see one page, a few see many.
  const pages = Math.min(12, Math.floor((1 - random.readUInt32BE(4) / 2 ** 32) ** -0.5));
  return { kind, pages };
}

interface Visitor {
  readonly kind: VisitorKind;
  readonly address: string;
  readonly context: SecureContext;
  session?: Buffer;
}

/** One connection with one request. Tells whether a page came back. */
function fetchPage({ edge, hostname }: CrowdOptions, visitor: Visitor, tally: KindTally): Promise<boolean> {
  const { kind, address, context, session } = visitor;
  // `localAddress` reaches net.connect, though tls.connect's type omits it.
  const route = { ...edge, localAddress: address };
  const socket = connect({
    ...route,
    servername: hostname,
    secureContext: context,
    ALPNProtocols: ['http/1.1'],
    session,
  });
  let response = '';
  let failure: string | undefined;
  tally.connections++;
  socket.setNoDelay(true);
  socket.setTimeout(connectionDeadlineMs, () => ((failure = 'timeout'), socket.destroy()));
  socket.on('session', (ticket: Buffer) => kind.resumes && (visitor.session = ticket));
  socket.prependOnceListener('secure', () => {
    if (socket.isSessionReused()) tally.resumed++;
    else if (socket.getPeerCertificate().asn1Curve) tally.ecdsa++;
  });
  socket.once('secureConnect', () =>
    socket.write(`GET / HTTP/1.1\r\nHost: ${hostname}\r\nUser-Agent: ${kind.userAgent}\r\nConnection: close\r\n\r\n`),
  );
  socket.on('data', (chunk: Buffer) => (response ||= chunk.toString('latin1', 0, 12)));
  socket.on('error', (error: Error) => (failure ??= codeOf(error) ?? error.message));
  return new Promise((resolve) =>
    socket.once('close', () => {
      const isServed = /^HTTP\/1\.1 [23]/.test(response);
      const cause = failure ?? (response || 'closed without an answer');
      if (!isServed) tally.errors[cause] = (tally.errors[cause] ?? 0) + 1;
      resolve(isServed);
    }),
  );
}

/** Ends after `visitors`, or when `signal` aborts. Gives a tally for each kind, by its name. */
export async function runCrowd(options: CrowdOptions): Promise<Record<string, KindTally>> {
  const { edge, kinds, roots, visitors, visitorsPerSecond, firstVisitor = 0, seed = 1, signal } = options;
  if (!isLoopback(edge.host) || edge.host.includes(':')) {
    throw new InputError(`simulated visitors only visit an IPv4 loopback address, and ${edge.host} is none`);
  }
  const contexts = new Map(
    kinds.map((kind) => [kind, createSecureContext({ ...kind.tls, ca: kind.trusts.map((root) => roots[root]) })]),
  );
  const blank = (): KindTally => ({
    visitors: 0,
    connections: 0,
    resumed: 0,
    ecdsa: 0,
    turnedAway: 0,
    lockedOut: 0,
    errors: {},
  });
  const tallies = Object.fromEntries(kinds.map(({ name }) => [name, blank()]));
  let next = 0;
  let due = performance.now();

  async function admitVisitors(): Promise<void> {
    while (next < visitors && !signal?.aborted) {
      const index = firstVisitor + next++;
      // Time lost to a stall is not made up in a burst.
      due = Math.max(due + 1000 / visitorsPerSecond, performance.now() - 100);
      if (due > performance.now() + 1) await sleep(due - performance.now());
      const { kind, pages } = drawVisitor(kinds, seed, index);
      const visitor: Visitor = { kind, address: visitorAddress(index), context: contexts.get(kind)! };
      const tally = tallies[kind.name]!;
      tally.visitors++;
      // Whoever is turned away tries once more, as people do.
      const isTurnedAway = !(await fetchPage(options, visitor, tally));
      if (isTurnedAway) tally.turnedAway++;
      if (isTurnedAway && !(await fetchPage(options, visitor, tally))) tally.lockedOut++;
      else for (let page = 1; page < pages; page++) await fetchPage(options, visitor, tally);
    }
  }

  await Promise.all(Array.from({ length: concurrency }, admitVisitors));
  return tallies;
}
