import assert from 'node:assert/strict';
import { test } from 'node:test';
import { findingText, intervalText } from '../../../queries/browsers/format.ts';
import { boundingRank, leastPairs, pairedAlpha, pairedChange } from '../../../queries/stats/paired.ts';
import { noises, seeded, simulatePairs } from '../../support/pairs.ts';

const differing = (changes: number[]) => changes.map((change) => ({ control: 100, treatment: 100 + change }));

test('ten pairs give the first interval, and fourteen can spare one at each end', () => {
  assert.deepEqual([leastPairs, ...[0, 9, 10, 13, 14].map((n) => boundingRank(n))], [10, 0, 0, 1, 1, 2]);
  assert.equal(pairedChange(differing(Array(9).fill(-5))).kind, 'no_answer');
  assert.deepEqual(pairedChange(differing([-90, -12, -11, -10, -9, -8, -7, -6, -5, -4, -3, -2, -1, 500])), {
    kind: 'measured',
    control_ms: 100,
    treatment_ms: 93.5,
    change_ms: { estimate: -6.5, low: -12, high: -1 },
    change_percent: { estimate: -6.5, low: -12, high: -1 },
    finding: 'faster',
  });
  assert.equal((pairedChange(differing(Array(10).fill(0))) as any).finding, 'unclear');
});

test('summed over every way that a coin can fall, 2,000 looks miss no more often than promised', () => {
  // The chance of each count of differences below the true median, among the runs that have not missed yet.
  let chances = [1];
  for (let n = 1; n <= 2000; n++) {
    const [before, rank] = [chances, boundingRank(n)];
    chances = Array.from({ length: n + 1 }, (_, k) =>
      Math.min(k, n - k) < rank ? 0 : ((before[k] ?? 0) + (before[k - 1] ?? 0)) / 2,
    );
  }
  const missed = 1 - chances.reduce((a, b) => a + b);
  assert.ok(missed <= pairedAlpha && missed > pairedAlpha / 2, String(missed));
});

for (const [name, noise] of Object.entries(noises)) {
  test(`looking after every pair, the interval keeps the true change and finds it: ${name}`, () => {
    const random = seeded(7);
    const runs = Array.from({ length: 200 }, () => simulatePairs(random, noise, -5, 50));
    assert.ok(runs.filter(({ missed }) => missed).length <= 6);
    assert.ok(runs.filter(({ claimedAt }) => claimedAt).length >= 150);
  });
}

test('a printed interval is never narrower than the real one, and keeps its sign', () => {
  assert.equal(intervalText({ estimate: -5.14, low: -5.81, high: -4.39 }), '−5.1 (−5.9 to −4.3)');
  assert.equal(intervalText({ estimate: 0.3, low: 0.04, high: 0.7 }), '+0.30 (+0.04 to +0.70)');
  assert.equal(intervalText({ estimate: -0.01, low: -0.3, high: 0 }), '0.0 (−0.3 to 0.0)');
  const unclear = pairedChange(differing([-0.81, 0.5, ...Array(8).fill(0.1)]));
  assert.equal(findingText(unclear), 'no difference larger than 0.9 ms');
});
