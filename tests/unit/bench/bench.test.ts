import assert from 'node:assert/strict';
import { test } from 'node:test';
import { clientTls } from '../../../bench/choose.ts';
import { derive, estimateOf, ratio, studentT } from '../../../bench/estimate.ts';
import { savingsAt } from '../../../bench/experiments/capacity.ts';
import { givenMix, mixOf } from '../../../bench/experiments/mix.ts';
import { parseBoringSpeed } from '../../../bench/experiments/primitives.ts';
import { recordJobs } from '../../../bench/experiments/costs.ts';
import { predictRate } from '../../../bench/experiments/throughput.ts';
import { parseCores } from '../../../bench/lab.ts';
import { shareOption } from '../../../app/cli/bench/options.ts';
import { figureText } from '../../../bench/present/section.ts';
import { all, judge, ifMeasured } from '../../../bench/studies/finding.ts';
import { NoAnswerError } from '../../../model/errors.ts';
import { meanOf, mergeHistograms, quantileOf } from '../../../bench/load/histogram.ts';
import { interpret, type Report } from '../../../bench/load/result.ts';

const near = (actual: number | null | undefined, expected: number, within = 1e-9) =>
  assert.ok(Math.abs(actual! - expected) <= within, `${actual} is not ${expected}`);

test("an interval is Student's, and absent after one round", () => {
  for (const [degrees, t] of [
    [4, 2.776],
    [10, 2.228],
    [30, 2.042],
    [99, 1.984],
  ] as const)
    near(studentT(degrees), t, 0.001);
  const { estimate, low, high } = estimateOf([1, 2, 3, 4, 5])!;
  assert.deepEqual([estimate, low!.toFixed(3), high!.toFixed(3)], [3, '1.037', '4.963']);
  assert.deepEqual(estimateOf([7]), { estimate: 7, low: null, high: null, rounds: [7] });
});

test('a figure with a missing round is not measured, nor is anything derived from it', () => {
  assert.equal(estimateOf([1, null, 3]), null);
  assert.equal(ratio(estimateOf([1, 2]), estimateOf([1, 0])), null);
  assert.equal(
    derive([estimateOf([1]), undefined], ([a, b]) => a + b),
    null,
  );
  assert.equal(ifMeasured`${figureText(null)} ms`, null);
  assert.equal(judge(null, { above: 0 }), 'not_repeated');
});

test('drift that both sides share cancels in their ratio', () => {
  assert.equal(figureText(ratio(estimateOf([300, 600, 900]), estimateOf([100, 200, 300]))), '3.00 ±0.00');
  assert.equal(figureText(estimateOf([1000, 1000.1])), '1,000 ±1');
});

test('a finding holds or fails only if its whole interval does', () => {
  const verdicts = [[5, 6, 7], [-5, -6, -7], [-1, 1, 6], [9]].map((rounds) => judge(estimateOf(rounds), { above: 0 }));
  assert.deepEqual(verdicts, ['holds', 'does_not_hold', 'unclear', 'unclear']);
  assert.deepEqual(
    [all('holds', 'holds'), all('holds', 'unclear'), all('unclear', 'does_not_hold')],
    ['holds', 'unclear', 'does_not_hold'],
  );
});

test('the formula adds times, not rates', () => {
  // One fetch of 10 ms and seven of 2 ms take 24 ms.
  near(predictRate(0.875, 100, 500), 8 / 0.024);
});

test('histograms give quantiles and means, or null when empty', () => {
  const merged = mergeHistograms([
    [
      [30, 1],
      [100, 1],
    ],
    [
      [9, 6],
      [30, 2],
    ],
  ]);
  assert.deepEqual(
    [0, 0.6, 0.61, 0.9, 1].map((q) => quantileOf(merged, q)),
    [9, 9, 30, 30, 100],
  );
  assert.deepEqual([meanOf(merged), meanOf([]), quantileOf([], 0.5)], [24.4, null, null]);
});

test('the client is the limit when it ran, or waited for a core, nearly all the time', () => {
  const counts = { connections: 10, completed: 10, resumed_handshakes: 0, hello_retries: 0, elapsed_us: 1000 };
  const limited = (client_cpu_us: number, client_wait_us: number, threads = 1) => {
    const report = { ...counts, errors: {}, statuses: {}, negotiated: [], client_cpu_us, client_wait_us };
    return /client was the limit/.test(interpret(report as unknown as Report, { threads, reuse: 0 }).warnings.join());
  };
  assert.deepEqual(
    [limited(950, 0), limited(500, 450), limited(500, 50), limited(950, 0, 2)],
    [true, true, false, false],
  );
});

const row = (connections: number, resumed: boolean | null, ecdsa_capable: boolean | null, tls_version = '1.3') => ({
  tls_version,
  key_exchange: 'x25519',
  resumed,
  ecdsa_capable,
  connections,
  first_ms: 0,
  last_ms: 10_000,
});

test('the mix leaves out what the edge could not tell, and says how much', () => {
  const mix = mixOf([
    row(50, true, null),
    row(40, false, true),
    row(10, false, false, '1.0'),
    row(20, null, true),
    row(5, false, null),
  ]);
  assert.deepEqual(mix, {
    classes: [
      { version: '1.3', group: 'X25519', resumed: 0.5, capable: 0.4, rsa_only: 0 },
      { version: '1.2', group: 'X25519', resumed: 0, capable: 0, rsa_only: 0.1 },
    ],
    connections: 125,
    unknown_connections: 25,
    observed_rate: 12.5,
  });
  assert.throws(() => mixOf([]), NoAnswerError);
  assert.throws(() => mixOf([row(9, null, true)]), /without its module/);
  assert.equal(mixOf([row(9, null, true)], { resumed: 0.25 }).classes[0]!.capable, 0.75);
});

test('only full handshakes with capable clients save anything', () => {
  const [shares] = givenMix({ resumed: 0.5, capable: 0.8 }).classes;
  const us = (value: number) => estimateOf([value, value]);
  const costs = { before_us: us(1500), after_us: us(500), resumed_us: us(400), before_bytes: 2500, after_bytes: 1500 };
  const savings = savingsAt(1000, [{ ...shares!, ...costs }]);
  near(savings.cores_before?.estimate, 0.95);
  near(savings.cores_saved?.estimate, 0.4);
  near(savings.bytes_saved_per_s, 400_000);
});

test('one old key moves every subject to the same library and version', () => {
  assert.deepEqual(clientTls({}, ['RSA-2048', 'ECDSA-P224']), {
    library: 'openssl',
    version: '1.2',
    groups: ['X25519', 'P-224'],
    cipher: undefined,
  });
  assert.deepEqual(clientTls({}, ['ECDSA-P256']), {
    library: 'rustls',
    version: '1.3',
    groups: ['X25519'],
    cipher: undefined,
  });
  assert.throws(() => clientTls({ tls: '1.3' }, ['RSA-1024']), /do not work with TLS 1.3/);
  assert.throws(() => clientTls({ tls: '1.2' }, [], 'X25519MLKEM768'), /needs TLS 1.3/);
});

test('a share is a percentage, and 0.66 is refused as ambiguous', () => {
  assert.deepEqual(['66', '87.5%', '0.5%', '0', '100'].map(shareOption), [0.66, 0.875, 0.005, 0, 1]);
  assert.throws(() => shareOption('0.66'), /percentage/);
});

test("reads core lists, suites and BoringSSL's output", () => {
  assert.deepEqual(parseCores('0-2,5'), [0, 1, 2, 5]);
  const names = (suite: string) => recordJobs(suite).map((job) => ('name' in job ? job.name : ''));
  assert.deepEqual(names('TLS_RSA_WITH_AES_256_CBC_SHA'), ['aes-256-cbc', 'sha1']);
  assert.deepEqual(names('TLS_AES_128_GCM_SHA256'), ['aes-128-gcm']);
  const lines = ['RSA 2048 verify (same key)', 'RSA 2048 verify (fresh key)', 'ECDSA P-256 signing', 'ECDH P-256'];
  const json = JSON.stringify(lines.map((description) => ({ description, numCalls: 4, microseconds: 100 })));
  assert.deepEqual(
    parseBoringSpeed(json).map(({ key, operation, us }) => `${key} ${operation} ${us}`),
    ['RSA-2048 verify 25', 'P-256 sign 25', 'P-256 keygen+ecdh 25'],
  );
});
