// Simulated pairs of timings with a known change, for the paired interval's tests and its benchmark.
import { leastPairs, pairedChange } from '../../queries/stats/paired.ts';

export function seeded(seed: number) {
  return () => (seed = (seed * 48_271) % 2_147_483_647) / 2_147_483_647;
}

/** Each gives the ms that a visit takes beyond its base, from a random source and the visit's number. */
export const noises = {
  even: (random) => 4 * random(),
  'a tenth of visits stall': (random) => random() + (random() < 0.1 ? 200 * random() : 0),
  'no variance exists': (random) => 1 / random() ** 1.2,
  'the machine drifts': (random, visit) => random() + 10 * (1 + Math.sin(visit / 15)),
  'the second visit is slower': (random, visit) => random() + 3 * (visit % 2),
  'whole milliseconds': (random) => Math.round(3 * random()),
};

/**
 * One run that looks after every pair, up to `most`. Tells whether any interval missed the true change, and the number
 * of pairs at which a change was first claimed.
 */
export function simulatePairs(random, noise, changeMs: number, most: number) {
  const pairs = [];
  const result = { missed: false, claimedAt: undefined as number | undefined };
  for (let n = 1; n <= most; n++) {
    const times = [2 * n, 2 * n + 1].map((visit) => 50 + noise(random, visit));
    if (random() < 0.5) times.reverse();
    pairs.push({ control: times[0], treatment: times[1] + changeMs });
    if (n < leastPairs) continue;
    const { change_ms, finding } = pairedChange(pairs) as any;
    if (change_ms.low > changeMs || change_ms.high < changeMs) result.missed = true;
    if (finding !== 'unclear') result.claimedAt ??= n;
  }
  return result;
}
