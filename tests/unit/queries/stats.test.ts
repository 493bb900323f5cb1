import assert from 'node:assert/strict';
import { test } from 'node:test';
import { difference, rankBounds, rateBounds } from '../../../queries/stats/bounds.ts';
import { groupCount, pool, stageWeights } from '../../../queries/stats/clusters.ts';
import { binCount, binOf, cumulative, quantileMs } from '../../../queries/stats/histogram.ts';
import { boundary } from '../../../queries/stats/sequence.ts';
import { logGamma, mismatchLogOdds } from '../../../queries/stats/split.ts';
import { randomSource } from '../../support/visitors.ts';

function assertNear(actual: number, expected: number, relative: number) {
  assert.ok(Math.abs(actual - expected) <= relative * Math.abs(expected), `${actual} is not near ${expected}`);
}

test('a random walk that is watched at every step crosses 1.96 often, and the boundary rarely', () => {
  const random = randomSource(1);
  const limits = Array.from({ length: 2001 }, (_, steps) => boundary(steps, { alpha: 0.05, tunedFor: 200 }));
  let [fixed, sequential] = [0, 0];
  for (let run = 0; run < 1000; run++) {
    let [position, crossedFixed, crossed] = [0, false, false];
    for (let steps = 1; steps <= 2000; steps++) {
      position += random() < 0.5 ? 1 : -1;
      crossedFixed ||= Math.abs(position) > 1.96 * Math.sqrt(steps);
      crossed ||= Math.abs(position) > limits[steps] * Math.sqrt(steps);
    }
    [fixed, sequential] = [fixed + +crossedFixed, sequential + +crossed];
  }
  assert.ok(fixed > 400, `${fixed}`);
  assert.ok(sequential > 10 && sequential <= 50, `${sequential}`);
});

test('no failures still leave an upper bound, and large samples give the normal interval', () => {
  const none = rateBounds(0, 100, [3, 3]);
  assert.equal(none.low, 0);
  assertNear(none.high, 1 - Math.exp(-9 / 200), 1e-4);
  assertNear(rateBounds(1, 5, [3, 3]).low, Math.exp(-9 / 10), 1e-4);
  assertNear(rateBounds(0.3, 1e6, [3, 3]).high - 0.3, 3 * Math.sqrt(0.21 / 1e6), 0.01);
  assertNear(0.95 - rankBounds(0.95, 1e6, [3, 3]).low, 3 * Math.sqrt(0.0475 / 1e6), 0.01);
});

test("a difference keeps each side's skew", () => {
  const change = difference({ estimate: 10, low: 7, high: 22 }, { estimate: 4, low: -1, high: 8 });
  assert.deepEqual(change, { estimate: 6, low: 1, high: 19 });
});

test('quantiles from bins agree with sorting, and times out of range stay in range', () => {
  const random = randomSource(2);
  const times = Array.from({ length: 20_000 }, () => 3000 / random() ** 0.7).sort((a, b) => a - b);
  const shares = cumulative([{ bins: times.map(binOf), counts: times.map(() => 1) }], [1]);
  for (const p of [0.5, 0.95, 0.99]) assertNear(quantileMs(shares, p), times[p * times.length] / 1000, 0.005);
  assertNear(quantileMs(shares, 0), times[0] / 1000, 0.01);
  assertNear(quantileMs(shares, 1), times.at(-1)! / 1000, 0.01);
  assert.deepEqual([binOf(0), binOf(2 ** 32)], [0, binCount - 1]);
});

test('groups give the variance that a row for each client would', () => {
  const random = randomSource(3);
  const clients = Array.from({ length: 20_000 }, () => {
    const total = Math.min(20, Math.floor(1 / random()));
    return { group: Math.floor(random() * groupCount), total, hits: random() < 0.3 ? Math.ceil(total * random()) : 0 };
  });
  const add = (of: (client: (typeof clients)[0]) => number, among = clients) =>
    among.reduce((sum, one) => sum + of(one), 0);
  const byGroup = [...Map.groupBy(clients, ({ group }) => group)];
  const tally = {
    groups: byGroup.map(([group]) => group),
    totals: byGroup.map(([, own]) => add(({ total }) => total, own)),
    hits: byGroup.map(([, own]) => add(({ hits }) => hits, own)),
  };
  const total = add((one) => one.total);
  const share = add((one) => one.hits) / total;
  const pooled = pool([tally], [1]);
  assertNear(pooled.share, share, 1e-9);
  assertNear(pooled.alike, total ** 2 / add((one) => one.total ** 2), 0.25);
  assertNear(
    pooled.measured,
    (share * (1 - share) * total ** 2) / add((one) => (one.hits - share * one.total) ** 2),
    0.25,
  );

  const again = pool([tally, tally], [0.5, 0.5]);
  assertNear(again.measured, pooled.measured, 1e-9); // The same clients in a second stage are no new evidence.
  assertNear(again.alike, pooled.alike, 1e-9);
});

test('a lopsided stage weighs about as much as its smaller arm', () => {
  const weights = stageWeights([
    { control: 9900, treatment: 100 },
    { control: 198, treatment: 198 },
  ]);
  assert.deepEqual(weights, [0.5, 0.5]);
});

test('logGamma matches factorials and the half-integer value', () => {
  assertNear(logGamma(6), Math.log(120), 1e-9);
  assertNear(logGamma(21), Math.log(2432902008176640000), 1e-9);
  assertNear(logGamma(0.5), Math.log(Math.PI) / 2, 1e-9);
});

test('the split check passes a true split however often it looks, and finds a tenth of an arm missing', () => {
  const random = randomSource(4);
  const alarms = (intended: number, actual: number) =>
    Array.from({ length: 100 }).filter(() => {
      for (let [clients, treated] = [1, 0]; clients <= 20_000; clients++) {
        treated += +(random() < actual);
        if (clients % 200 > 0) continue;
        const arms = [
          { clients: treated, intended },
          { clients: clients - treated, intended: 1 - intended },
        ];
        if (mismatchLogOdds(arms) >= Math.log(100)) return true;
      }
      return false;
    }).length;
  for (const share of [0.0001, 0.01, 0.5]) assert.ok(alarms(share, share) <= 3);
  assert.equal(alarms(0.5, 0.45 / 0.95), 100);
});
