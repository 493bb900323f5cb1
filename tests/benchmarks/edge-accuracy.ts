// handshake_us against a packet capture of the same connections, on an idle edge. Capturing needs root.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { spawnKept, stopChild } from '../../infra/process/child.ts';
import { loadGenerator } from '../../infra/tools/bench.ts';
import { tcpdump } from '../../infra/tools/edge.ts';
import { runLoad } from '../../bench/load/runner.ts';
import { eventually } from '../support/basics.ts';
import { serve } from '../support/edge.ts';
import { startLabEnvoy } from '../support/envoy.ts';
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
    if (data.length > 0) yield { us, data, source: ip.subarray(12, 16).join('.') };
  }
}

/** By client address: from the ClientHello to the first encrypted record, which under TLS 1.3 is the Finished. */
function handshakesIn(pcap: Buffer) {
  const [began, took] = [new Map<string, number>(), new Map<string, number>()];
  for (const { us, data, source } of segments(pcap)) {
    const afterChangeCipherSpec = data[0] === 20 ? data[6] : data[0];
    if (data[0] === 22) began.set(source, us);
    else if (afterChangeCipherSpec === 23 && !took.has(source)) took.set(source, us - began.get(source));
  }
  return took;
}

const program = await toolbox.ensure(loadGenerator);
const upstream = await serve((_, response) => response.end('ok'));
const quantile = (values: number[], q: number) => values.toSorted((a, b) => a - b)[Math.round(q * (values.length - 1))];

async function measure(keyType: 'rsa' | 'ecdsa', recorder?: 'stock') {
  const edge = await startLabEnvoy(upstream, { experiment: { arms: { treatment: { percent: 100 } } } }, recorder);
  const file = `${edge.dir}/capture.pcap`;
  const options = ['-i', 'lo', '-p', '-Z', 'root', '-s', '128', '--time-stamp-precision=nano', '-w', file];
  const capture = spawnKept(await toolbox.ensure(tcpdump), [...options, `ip and tcp dst port ${edge.port}`]);
  let said = '';
  capture.stderr.on('data', (chunk) => (said += chunk));
  await eventually(() => assert.match(said, /listening on/), 10_000);
  await runLoad(program, {
    address: `127.0.0.1:${edge.port}`,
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

  const captured = handshakesIn(readFileSync(file));
  const records = edge.records().filter(({ http }) => http);
  assert.deepEqual([captured.size, records.length], [connections, connections]);
  const errors = records.map(
    (record) =>
      (record.handshake_us ?? Number(record.done_us) - Number(record.hello_us)) - captured.get(record.address),
  );
  const [wire, median] = [quantile([...captured.values()], 0.5), quantile(errors, 0.5)];
  const absolute = quantile(errors.map(Math.abs), 0.5);
  const spread = [0.05, 0.95].map((q) => quantile(errors, q).toFixed(0)).join(' to ');
  console.log(
    `${recorder ? 'no module' : 'module'}, ${keyType}: capture ${wire.toFixed(0)} µs; handshake_us minus capture ` +
      `${median.toFixed(0)} µs (5th to 95th percentile ${spread}); absolute ${absolute.toFixed(0)} µs`,
  );
  return absolute;
}

console.log(`Medians of ${connections} TLS 1.3 handshakes`);
const worst = Math.max(await measure('ecdsa'), await measure('rsa'));
await measure('ecdsa', 'stock');
console.log(`Target, within ${targetUs} µs with the module: ${worst <= targetUs ? 'met' : 'MISSED'}`);
