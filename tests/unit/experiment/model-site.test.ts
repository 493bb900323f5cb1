// Quick, seeded forms of tests/benchmarks/model-site.ts.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import * as model from '../../support/model-rollout.ts';
import { noiseLevels } from '../../support/model-site.ts';
import { evidenceOf, verdictOn } from '../../support/simulation.ts';

const { claimsInAa, clientsToFind, covers, coverageSites, hurtUntilNamed, overallChecks, rollOut, truthOf } = model;
const noises = Object.values(noiseLevels);
const count = (runs: number, holds: (seed: number, noise: number) => boolean) =>
  Array.from({ length: runs }, (_, seed) => holds(seed, noises[seed % noises.length])).filter(Boolean).length;

test('a healthy rollout is past 50% within 20,000 clients', () => {
  const passes = (seed: number, noise: number) => rollOut({ noise }, seed, { most: 20_000 }).end === 'past 50%';
  assert.ok(count(10, passes) >= 9);
});

test('a gain of 1 ms is found within 10,000 clients', () => {
  assert.ok(count(10, (seed) => clientsToFind({ shiftUs: -1000 }, seed, 10_000) <= 10_000) >= 8);
});

test('A/A runs claim no difference', () => {
  assert.equal(
    count(6, (seed, noise) => claimsInAa(noise, seed)),
    0,
  );
});

for (const [name, site] of Object.entries(coverageSites)) {
  test(`speed covers the truth, with ${name}`, () => {
    const { speed } = truthOf(site, 60_000);
    assert.equal(
      count(4, (seed) => covers(site, speed, seed, 5000)),
      4,
    );
    assert.equal(covers(site, speed + 10, 0, 10_000), false);
  });
}

test('harm at twice the margin does not get past 50%', () => {
  for (const [index, noise] of noises.entries()) {
    // Each kind of harm at two of the levels.
    for (const [seed, [name, site]] of Object.entries(model.twiceTheMargins(noise)).entries()) {
      if (seed % 3 !== index) assert.notEqual(rollOut(site, seed, { most: 15_000 }).end, 'past 50%', name);
    }
  }
});

test('a slowdown by just over the margin is not within it, though the net p95 moves by less', () => {
  const isWithin = (factor: number, seed: number) =>
    overallChecks({ factor }, 20_000, seed, 4000).some(({ guardrails }) => guardrails.tail_latency.kind === 'within');
  assert.deepEqual([count(5, (seed) => isWithin(1.105, seed)), count(5, (seed) => isWithin(1.02, seed))], [0, 5]);
});

test('a broken 1% is named before 50 are hurt', () => {
  assert.equal(
    count(6, (seed, noise) => hurtUntilNamed(noise, seed) < 50),
    6,
  );
});

test('one lock-out and four retries among 73 clients are no harm', () => {
  assert.ok(hurtUntilNamed(0.5, 60_057) < 50);
});

test('a rate rises by at most 100 points', () => {
  const { comparisons } = verdictOn(evidenceOf({ steps: model.evenSplit(100, 100), extraFailures: 1 }));
  const failed = comparisons[0].overall.guardrails.failed_handshakes;
  assert.ok(failed.kind === 'harm' && failed.change.high <= 100, JSON.stringify(failed));
});
