// handshake_us and edge_us against a packet capture of the same connections, on an idle edge. Capturing needs root.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { spawnChild, stopChild } from '../../infra/process/child.ts';
import { loadGenerator } from '../../infra/tools/bench.ts';
import { tcpdump } from '../../infra/tools/edge.ts';
import { runLoad } from '../../bench/load/runner.ts';
import { eventually } from '../support/basics.ts';
import { serve, startEdge } from '../support/edge.ts';
import { toolbox } from '../support/tools.ts';

const connections = 300;
const targetUs = 100;

/** The IPv4 TCP segments with data in a capture of the loopback, whose times are in nanoseconds. */
function* segments(pcap: Buffer) {
  for (let at = 24; at < pcap.length; at += 16 + pcap.readUInt32LE(at + 8)) {
    const ip = pcap.subarray(at + 30, at + 16 + pcap.readUInt32LE(at + 8));
    const tcp = ip.subarray((ip[0] & 15) * 4);
    const data = tcp.subarray((tcp[12] >> 4) * 4);
    const us = (pcap.readUInt32LE(at) % 1e6) * 1e6 + pcap.readUInt32LE(at + 4) / 1000;
    const [source, destination] = [12, 16].map((start) => ip.subarray(start, start + 4).join('.'));
    if (data.length > 0) yield { us, data, source, destination, sourcePort: tcp.readUInt16BE(0) };
  }
}

/**
 * By client address, the time from the ClientHello to the last of the edge's first flight, and to the client's first
 * encrypted record, which under TLS 1.3 is the Finished.
 */
function handshakesIn(pcap: Buffer, edgePort: number) {
  const seen = new Map<string, { began: number; edge_us?: number; handshake_us?: number }>();
  for (const { us, data, source, destination, sourcePort } of segments(pcap)) {
    const isFromEdge = sourcePort === edgePort;
    if (!isFromEdge && data[0] === 22) seen.set(source, { began: us });
    const one = seen.get(isFromEdge ? destination : source);
    const afterChangeCipherSpec = data[0] === 20 ? data[6] : data[0];
    if (one.handshake_us !== undefined) continue;
    if (isFromEdge) one.edge_us = us - one.began;
    else if (afterChangeCipherSpec === 23) one.handshake_us = us - one.began;
  }
  return seen;
}

const program = await toolbox.ensure(loadGenerator);
const upstream = await serve((_, response) => response.end('ok'));
const quantile = (values: number[], q: number) => values.toSorted((a, b) => a - b)[Math.round(q * (values.length - 1))];

async function measure(keyType: 'rsa' | 'ecdsa') {
  const experiment = { arms: { treatment: { percent: 100 } } };
  const edge = await startEdge({ edge: { upstream, workers: 1, drain_timeout: 0 }, experiment });
  const { port } = edge.at();
  const file = `${edge.dir}/capture.pcap`;
  const options = ['-i', 'lo', '-p', '-Z', 'root', '-s', '128', '--time-stamp-precision=nano', '-w', file];
  const capture = spawnChild(await toolbox.ensure(tcpdump), [...options, `ip and tcp port ${port}`]);
  let said = '';
  capture.stderr.on('data', (chunk) => (said += chunk));
  await eventually(() => assert.match(said, /listening on/), 10_000);
  await runLoad(program, {
    address: `127.0.0.1:${port}`,
    serverName: 'localhost',
    connections,
    keyType,
    rate: 50,
    version: '1.3',
    groups: ['X25519'],
    sources: { count: connections },
  });
  // The kernel hands packets over once a second; waking tcpdump for each would disturb what is measured.
  await sleep(1500);
  await Promise.all([stopChild(capture), edge.stop()]);

  const captured = handshakesIn(readFileSync(file), port);
  const records = edge
    .lines()
    .map((line) => JSON.parse(line))
    .filter(({ http }) => http);
  assert.deepEqual([captured.size, records.length], [connections, connections]);
  const compare = (column: 'handshake_us' | 'edge_us') => {
    const known = records.filter((record) => record[column] !== undefined);
    const wire = known.map(({ address }) => captured.get(address)[column]);
    const errors = known.map((record, index) => record[column] - wire[index]);
    const absolute = quantile(errors.map(Math.abs), 0.5);
    const [low, median, high] = [0.05, 0.5, 0.95].map((q) => quantile(errors, q).toFixed(0));
    console.log(
      `${keyType}, ${column} of ${known.length}: capture ` +
        `${quantile(wire, 0.5).toFixed(0)} µs; record minus capture ${median} µs ` +
        `(5th to 95th percentile ${low} to ${high}); absolute ${absolute.toFixed(0)} µs`,
    );
    return absolute;
  };
  return Math.max(...(['handshake_us', 'edge_us'] as const).map((name) => compare(name)));
}

console.log(`Medians of ${connections} TLS 1.3 handshakes`);
const worst = Math.max(await measure('ecdsa'), await measure('rsa'));
console.log(`Target, within ${targetUs} µs: ${worst <= targetUs ? 'met' : 'MISSED'}`);
