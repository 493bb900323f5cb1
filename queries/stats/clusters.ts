// Clients are hashed into a fixed number of groups, the same in every arm and stage. All that one client ever does
// falls into one group, so groups are independent, and their spread gives a variance without a row for each client.
import type { ByArm } from '../../model/verdict.ts';
import { pairedSize } from './sequence.ts';

/** The number of groups. Stored rollups depend on it. */
export const groupCount = 256;

export type Numbers = ArrayLike<number>;

/** Parallel arrays: a group, how much it has, and how much of that is of the kind being counted. */
export interface Tally {
  readonly groups: Numbers;
  readonly totals: Numbers;
  readonly hits: Numbers;
}

export interface Pooled {
  /** Hits as a share of the total. */
  readonly share: number;
  /** The number of independent observations that the share is worth, if one client's observations are unrelated. */
  readonly unrelated: number;
  /** The same, if one client's observations are all alike (Kish's effective size). */
  readonly alike: number;
  /** The same, going by the spread between groups. Infinite if there is no spread. */
  readonly measured: number;
  /** The groups with a hit: a lower bound on the distinct clients with one. */
  readonly groupsHit: number;
}

export function sum(values: Numbers): number {
  let total = 0;
  for (let index = 0; index < values.length; index++) total += values[index]!;
  return total;
}

/**
 * Each stage's weight, by how much it says about a difference (Mantel-Haenszel). Both arms get the same weights, so a
 * busy or slow stage counts alike on both sides, however it was split.
 */
export function stageWeights(sizes: readonly ByArm<number>[]): number[] {
  const weights = sizes.map(({ control, treatment }) => pairedSize(control, treatment));
  const total = weights.reduce((all, weight) => all + weight, 0);
  return weights.map((weight) => weight / total);
}

const residuals = new Float64Array(groupCount);
const masses = new Float64Array(groupCount);
const hitsByGroup = new Float64Array(groupCount);

function addByGroup({ groups, totals, hits }: Tally, share: number, scale: number): void {
  for (let index = 0; index < groups.length; index++) {
    const group = groups[index]!;
    const total = totals[index]!;
    const hit = hits[index]!;
    residuals[group]! += scale * (hit - share * total);
    masses[group]! += scale * total;
    hitsByGroup[group]! += hit;
  }
}

/** One arm over several stages. No tally may be empty, and the weights add up to 1. */
export function pool(tallies: readonly Tally[], weights: readonly number[]): Pooled {
  residuals.fill(0);
  masses.fill(0);
  hitsByGroup.fill(0);
  let share = 0;
  let unrelatedVariance = 0;
  for (let stage = 0; stage < tallies.length; stage++) {
    const total = sum(tallies[stage]!.totals);
    const own = sum(tallies[stage]!.hits) / total;
    share += weights[stage]! * own;
    unrelatedVariance += weights[stage]! ** 2 / total;
    addByGroup(tallies[stage]!, own, weights[stage]! / total);
  }
  let variance = 0;
  let alikeVariance = 0;
  let groupsHit = 0;
  for (let group = 0; group < groupCount; group++) {
    variance += residuals[group]! * residuals[group]!;
    // Clients fall into groups at random, so this spread estimates the sum of the clients' squared masses.
    const excess = masses[group]! - 1 / groupCount;
    alikeVariance += excess * excess;
    groupsHit += +(hitsByGroup[group]! > 0);
  }
  const unbiased = groupCount / (groupCount - 1);
  const unrelated = 1 / unrelatedVariance;
  share = Math.min(1, share);
  return {
    share,
    unrelated,
    alike: Math.min(unrelated, 1 / (alikeVariance * unbiased)),
    measured: variance > 1e-24 && share < 1 ? (share * (1 - share)) / (variance * unbiased) : Infinity,
    groupsHit,
  };
}
