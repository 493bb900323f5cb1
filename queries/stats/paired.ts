// The change between two arms, from pairs of measurements that were made back to back in random order.
//
// The estimate is the median of the pairs' differences. Each difference falls below the true median as often as a coin
// shows heads, whatever the timings' distribution, so the interval is exact and needs no variance. compare-browsers.sql
// and compare-by-region.sql do the same sums in SQL.
import type { ByArm, Change, Interval } from '../../model/verdict.ts';

/** The chance that one interval ever misses. A row of the table has three, which thus hold together at 95%. */
export const pairedAlpha = 0.05 / 3;

/**
 * How many of `n` sorted values lie at or beyond each end of the interval for their median; 0 while they are too few.
 *
 * With k of n values on one side of the true median, 2ⁿ / ((n + 1) · C(n, k)) is a likelihood ratio of a coin with any
 * bias against a fair one. By Ville's inequality it ever reaches 1/α with probability α at most, so the interval holds
 * however often it is checked, and whenever one stops.
 */
export function boundingRank(n: number, alpha = pairedAlpha): number {
  let rank = 0;
  let logChance = Math.log(n + 1) - n * Math.LN2;
  while (logChance <= Math.log(alpha)) {
    logChance += Math.log((n - rank) / (rank + 1));
    rank++;
  }
  return rank;
}

/** The fewest pairs that give an interval. */
export const leastPairs = Array.from({ length: 100 }, (_, n) => boundingRank(n)).findIndex((rank) => rank > 0);

const ascending = (values: readonly number[]): number[] => values.toSorted((a, b) => a - b);

/** Interpolated between neighbours, like ClickHouse's quantileExactInclusive. */
function quantileOfSorted(sorted: readonly number[], share: number): number {
  const place = (sorted.length - 1) * share;
  const below = sorted[Math.floor(place)]!;
  return below + (sorted[Math.ceil(place)]! - below) * (place % 1);
}

const rounded = (value: number): number => Number(value.toFixed(3)) || 0;
const medianOf = (values: readonly number[]): number => rounded(quantileOfSorted(ascending(values), 0.5));

function medianInterval(values: readonly number[], rank: number): Interval {
  const sorted = ascending(values);
  return { estimate: medianOf(sorted), low: rounded(sorted[rank - 1]!), high: rounded(sorted.at(-rank)!) };
}

export function tooFewPairs(pairs: number): Change {
  return { kind: 'no_answer', reason: `${pairs} of the ${leastPairs} pairs that an interval needs` };
}

/** `pairs` are in milliseconds, above zero. */
export function pairedChange(pairs: readonly ByArm<number>[]): Change {
  const rank = boundingRank(pairs.length);
  if (rank === 0) return tooFewPairs(pairs.length);
  const differences = pairs.map(({ control, treatment }) => treatment - control);
  const percents = pairs.map(({ control, treatment }) => (100 * (treatment - control)) / control);
  const change = medianInterval(differences, rank);
  return {
    kind: 'measured',
    control_ms: medianOf(pairs.map(({ control }) => control)),
    treatment_ms: medianOf(pairs.map(({ treatment }) => treatment)),
    change_ms: change,
    change_percent: medianInterval(percents, rank),
    finding: change.high < 0 ? 'faster' : change.low > 0 ? 'slower' : 'unclear',
  };
}
