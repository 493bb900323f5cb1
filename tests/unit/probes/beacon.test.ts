import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { test } from 'node:test';
import { runInNewContext } from 'node:vm';
import { gzipSync } from 'node:zlib';
import * as fc from 'fast-check';
import { BeaconQueue } from '../../../probes/beacon/queue.ts';
import { beaconSchema } from '../../../model/config/beacon.ts';
import type { PageLoad } from '../../../probes/delivery/page-load.ts';
import { Limiter, clientOf } from '../../../probes/beacon/limiter.ts';
import { readReport } from '../../../probes/beacon/report.ts';
import { beaconScript } from '../../../probes/beacon/script.ts';

const connection = randomUUID();
const fresh = {
  ...{ fetchStart: 1, workerStart: 0, connectStart: 5, secureConnectionStart: 25, connectEnd: 55.5 },
  ...{ responseStart: 80, loadEventStart: 200, transferSize: 900, responseStatus: 200, connection },
};
const read = (changes: object) => readReport(JSON.stringify({ ...fresh, ...changes }));

test('a new connection gives every number', () => {
  const expected = {
    connection_id: connection,
    tls_us: 30_500,
    first_response_us: 80_000,
    load_us: 200_000,
    status: 200,
  };
  assert.deepEqual(read({ fromNewerScript: 1 }), expected);
});

for (const [situation, changes] of Object.entries({
  'a reused or preconnected connection': { connectStart: 1, secureConnectionStart: 1, connectEnd: 1 },
  'a preconnect that was still in its handshake': { connectStart: 5, secureConnectionStart: 5 },
  "Safari's zero": { secureConnectionStart: 0 },
  'a browser without the stamp': { secureConnectionStart: undefined },
  'a handshake under the timer resolution': { connectEnd: 25 },
  'a handshake that ends after the response': { connectEnd: 90 },
})) {
  test(`${situation} gives no TLS time, and keeps the rest`, () => {
    assert.deepEqual(read(changes), { ...read({}), tls_us: null });
  });
}

test('a page from the cache or a service worker joins no connection', () => {
  for (const changes of [{ transferSize: 0 }, { workerStart: 2 }]) {
    assert.deepEqual(read(changes), { ...read({}), tls_us: null, connection_id: null });
  }
});

test('what is not a report is refused', () => {
  for (const body of ['', 'null', '[]', '{}', '{"responseStart":1e999}']) assert.equal(readReport(body), undefined);
  for (const changes of [
    { connection: "x'" },
    { responseStart: '5' },
    { loadEventStart: 1e9 },
    { responseStatus: 1.5 },
  ]) {
    assert.equal(read(changes), undefined);
  }
});

test('no report gives a time of 0 or less, or one that its column cannot hold', async () => {
  const stamp = fc.oneof(fc.constantFrom(0, 1e-9, 1), fc.double({ min: -6e4, max: 36e5, noNaN: true }));
  const names = ['connectStart', 'secureConnectionStart', 'connectEnd', 'responseStart', 'loadEventStart'];
  const property = fc.property(fc.record(Object.fromEntries(names.map((name) => [name, stamp]))), (changes) => {
    const { tls_us, first_response_us, load_us } = read(changes)!;
    return [tls_us, first_response_us, load_us].every((us) => us === null || (us >= 1 && us < 2 ** 32));
  });
  await fc.assert(property, { seed: 1, numRuns: 1000 });
});

test('the script is under 2 KB gzipped', () => assert.ok(gzipSync(beaconScript(100)).length < 2000));

test('the script reports once, and only for its sample', () => {
  function reportsOf(percent: number, random: number, document: object = {}): number {
    let reports = 0;
    const window: Record<string, unknown> = {
      location: { origin: '' },
      document: { readyState: 'complete', ...document },
      navigator: { sendBeacon: () => (reports += 1) },
      performance: { getEntriesByType: () => [fresh] },
      Math: { random: () => random },
      addEventListener: (_: string, listener: () => void) => listener(),
      setTimeout: (callback: () => void) => callback(),
    };
    runInNewContext(beaconScript(percent).repeat(2), Object.assign(window, { window, top: window }));
    return reports;
  }
  assert.deepEqual([reportsOf(100, 0.999), reportsOf(10, 0.09), reportsOf(10, 0.11), reportsOf(0, 0)], [1, 1, 0, 0]);
  assert.equal(reportsOf(100, 0, { prerendering: true }), 0);
});

test('a client is an IPv4 address or an IPv6 /64', () => {
  assert.equal(clientOf('2001:db8::1'), clientOf('2001:DB8:0:0:ffff:1:2:3'));
  const distinct = [
    '2001:db8::1',
    '2001:db8:0:1::1',
    '::ffff:192.0.2.1',
    '::ffff:192.0.2.2',
    '192.0.2.3',
    '192.0.2.4',
    '',
  ];
  assert.equal(new Set(distinct.map(clientOf)).size, distinct.length);
});

test('a client over its limit costs the others nothing, and both limits lapse', () => {
  const limiter = new Limiter(beaconSchema.parse({ max_per_client_per_minute: 2, max_per_second: 3 }));
  const admitted = (clients: string, nowMs: number) =>
    [...clients].filter((client) => limiter.admits(client, nowMs)).join('');
  assert.deepEqual([admitted('aaaaabc', 0), admitted('ac', 1000), admitted('a', 60_000)], ['aab', 'c', 'a']);
});

test('the queue keeps its reports through a failure, up to its limit', async () => {
  const queue = new BeaconQueue(1500);
  for (let time_ms = 0; time_ms < 1600; time_ms++) queue.add({ time_ms, source: 'beacon', visit_id: '', ok: true });
  await assert.rejects(queue.drain(() => Promise.reject(new Error('away'))));
  const sent: PageLoad[] = [];
  await queue.drain(async (pages) => void sent.push(...pages));
  assert.deepEqual(
    sent.map(({ time_ms }) => time_ms),
    [...Array(1500).keys()],
  );
  assert.deepEqual([queue.waiting, queue.dropped], [0, 100]);
});
