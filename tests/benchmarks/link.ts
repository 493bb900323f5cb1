// Whether the emulated link does what its settings say. Clients' clocks and the kernel's counters are the witnesses.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import type { AddressInfo } from 'node:net';
import { createServer } from 'node:tls';
import { openLink } from '../../probes/link/open.ts';
import type { Chain } from '../../certs/issue.ts';
import type { Address } from '../../model/address.ts';
import type { Link } from '../../probes/link/link.ts';
import { type NetworkProfile, networkProfiles } from '../../probes/link/profiles.ts';
import { inaccuracyOf } from '../../probes/link/stats.ts';
import { labChain } from '../support/certs.ts';
import { runOn, serveTcp } from '../support/link.ts';
import { toolbox } from '../support/tools.ts';

const median = (values: number[]) => values.toSorted((a, b) => a - b)[values.length >> 1]!;

function judge(met: boolean): string {
  if (!met) process.exitCode = 1;
  return met ? 'met' : 'MISSED';
}

async function withLink<T>(profile: NetworkProfile, work: (link: Link) => Promise<T>): Promise<T> {
  const link = await openLink(toolbox, profile);
  try {
    const result = await work(link);
    const { up, down } = await link.stats();
    const strain = inaccuracyOf(profile, { up, down });
    if (strain) console.log(`  ${profile.name}: the machine was too busy: ${strain}`);
    return result;
  } finally {
    await link.close();
  }
}

/** Times one byte's echo on each of several connections. */
async function pingPong({ to, count }: { to: Address; count: number }): Promise<number[]> {
  const times: number[] = [];
  for (let index = 0; index < count; index++) {
    const socket = process.getBuiltinModule('node:net').connect({ ...to, noDelay: true });
    const echoed = () => new Promise((resolve) => socket.once('data', resolve).write('x'));
    // The first also waits for the connection.
    await echoed();
    const started = performance.now();
    await echoed();
    times.push(performance.now() - started);
    await new Promise((resolve) => socket.resume().end().once('close', resolve));
  }
  return times;
}

/** The rate of IP packets that this side's interface receives, once TCP has filled the link. */
async function receivedKbps({ warmUpMs, windowMs }: { warmUpMs: number; windowMs: number }): Promise<number> {
  const read = async (afterMs: number) => {
    await new Promise((resolve) => setTimeout(resolve, afterMs));
    const table = process.getBuiltinModule('node:fs').readFileSync('/proc/net/dev', 'utf8');
    const [bytes = 0, packets = 0] = /eth0:\s*(\d+)\s+(\d+)/.exec(table)!.slice(1).map(Number);
    return { ms: performance.now(), bits: 8 * (bytes - 14 * packets) };
  };
  const [start, end] = [await read(warmUpMs), await read(windowMs)];
  return (end.bits - start.bits) / (end.ms - start.ms);
}

const sink = await serveTcp((socket) => socket.resume());
const source = await serveTcp((socket) => {
  const chunk = Buffer.alloc(65_536);
  const fill = () => {
    while (socket.write(chunk));
  };
  socket.on('drain', fill);
  fill();
});

function rateOf(profile: NetworkProfile, direction: 'down' | 'up'): Promise<number> {
  return withLink(profile, async (link) => {
    const { host, port } = await link.forward(direction === 'down' ? source : sink);
    const path = `/dev/tcp/${host}/${port}`;
    const flow = link.far.wrap('/bin/bash', ['-c', direction === 'down' ? `cat <${path}` : `cat /dev/zero >${path}`]);
    // One flow leaves the link idle whenever its congestion control backs off.
    for (let count = 0; count < 4; count++) spawn(flow.command, flow.args, { stdio: 'ignore' });
    return runOn(direction === 'down' ? link.far : link.near, receivedKbps, { warmUpMs: 10_000, windowMs: 15_000 });
  });
}

const profiles: NetworkProfile[] = Object.values(networkProfiles);
console.log("RTT as the kernel's TCP measures it in its handshake, median of 7; within 2% or 1 ms");
for (const profile of profiles) {
  const kernelMs: number[] = [];
  const echo = await serveTcp((socket) => {
    // The relay's source address holds it.
    kernelMs.push((Buffer.from(socket.remoteAddress!.split('.').map(Number)).readUInt32BE() & 0x3f_ffff) / 1000);
    socket.pipe(socket);
  });
  const echoMs = await withLink(profile, async (link) =>
    runOn(link.far, pingPong, { to: await link.forward(echo), count: 7 }),
  );
  const [ms, { name, rttMs }] = [median(kernelMs), profile];
  const met = Math.abs(ms - rttMs) <= Math.max(1, 0.02 * rttMs);
  const endToEnd = `an echo between two Node programs, through the relay: ${median(echoMs).toFixed(2)} ms`;
  console.log(`  ${name}: ${ms.toFixed(2)} ms for ${rttMs}, ${(ms / rttMs).toFixed(3)}x: ${judge(met)} (${endToEnd})`);
}

console.log('Rate of four TCP flows over 15 s, as IP packets; within 5%');
const rates = profiles.flatMap((profile) =>
  (['down', 'up'] as const).map(async (direction) => {
    const [kbps, set] = [await rateOf(profile, direction), profile[`${direction}Kbps`]!];
    const met = Math.abs(kbps / set - 1) <= 0.05;
    return `  ${profile.name} ${direction}: ${kbps.toFixed(0)} kbit/s for ${set}, ${(kbps / set).toFixed(3)}x: ${judge(met)}`;
  }),
);
console.log((await Promise.all(rates)).join('\n'));

async function serveTls({ fullchainPem, keyPem }: Chain): Promise<Address> {
  const server = createServer({ cert: fullchainPem, key: keyPem, noDelay: true }, (socket) =>
    socket.on('error', () => {}).resume(),
  );
  await once(server.listen(0, '127.0.0.1').unref(), 'listening');
  return { host: '127.0.0.1', port: (server.address() as AddressInfo).port };
}

/** The servers take turns, so that drift meets both alike. */
async function handshakes({
  servers,
  ca,
  count,
}: {
  servers: Address[];
  ca: string;
  count: number;
}): Promise<number[][]> {
  const times = servers.map((): number[] => []);
  for (let round = 0; round < count; round++) {
    for (const [index, to] of servers.entries()) {
      const socket = process
        .getBuiltinModule('node:tls')
        .connect({ ...to, ca, servername: 'localhost', ecdhCurve: 'X25519' });
      let started = 0;
      socket.prependListener('connect', () => (started = performance.now()));
      socket.on('secureConnect', () => (times[index]!.push(performance.now() - started), socket.end()));
      await new Promise((resolve) => socket.resume().once('close', resolve));
    }
  }
  return times;
}

console.log(
  'RSA-2048 less ECDSA-P256, TLS 1.3 at 50 kbit/s and 100 ms, median of 11; within 15% of what the sizes predict',
);
const [rsa, ecdsa] = await Promise.all([labChain('RSA-2048'), labChain('ECDSA-P256')]);
const [rsaMs = 0, ecdsaMs = 0] = await withLink(
  { name: 'slow', rttMs: 100, downKbps: 50, upKbps: 50 },
  async (link) => {
    const servers = [await link.forward(await serveTls(rsa)), await link.forward(await serveTls(ecdsa))];
    return (await runOn(link.far, handshakes, { servers, ca: rsa.rootPem + ecdsa.rootPem, count: 11 })).map(median);
  },
);
const savedMs = rsaMs - ecdsaMs;
const against = (bytes: number) => savedMs / ((bytes * 8) / 50);
const chainBytes = rsa.chainBytes - ecdsa.chainBytes;
// The leaf's key also signs the handshake: 256 bytes against 71 on average.
const allBytes = chainBytes + 256 - 71;
console.log(`  ${rsaMs.toFixed(1)} - ${ecdsaMs.toFixed(1)} = ${savedMs.toFixed(1)} ms`);
console.log(
  `  chains and handshake signature, ${allBytes} bytes: ${against(allBytes).toFixed(3)}x: ${judge(Math.abs(against(allBytes) - 1) <= 0.15)}`,
);
console.log(`  the chains without that signature, ${chainBytes} bytes: ${against(chainBytes).toFixed(3)}x`);
