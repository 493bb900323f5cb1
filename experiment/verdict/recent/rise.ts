// How strongly two samples say that a rate has risen by more than is tolerated.
import { divergence } from '../../../queries/stats/bounds.ts';

export interface Rate {
  readonly clients: number;
  readonly share: number;
}

/** A share may rise to `factor` times itself, or by `margin`, whichever is more. */
export interface Tolerance {
  readonly margin: number;
  readonly factor: number;
}

/** Evidence below this decides nothing, so it is not worked out. */
const negligible = 5;

/** How much less likely `truth` makes the sample than its own share does, as a logarithm. */
const misfit = ({ clients, share }: Rate, truth: number): number => clients * divergence(share, truth);

/**
 * The log likelihood ratio of the shares as seen, against the best explanation in which the rise from `reference` to
 * `seen` is tolerable. If the true rise is, then it reaches x with a chance of less than about exp(-x).
 */
export function riseEvidence(seen: Rate, reference: Rate, tolerance: Tolerance): number {
  if (reference.clients === 0 || excess(seen, reference.share, tolerance) < negligible) return 0;
  return leastMisfit(seen, reference, tolerance);
}

/** How ill `seen` fits the highest share that is tolerable over `base`. It is 0 if `seen` is no higher. */
function excess(seen: Rate, base: number, { margin, factor }: Tolerance): number {
  const tolerated = Math.max(base + margin, base * factor);
  return tolerated < seen.share ? misfit(seen, tolerated) : 0;
}

/** A ternary search for the true base rate that fits both samples best. */
function leastMisfit(seen: Rate, reference: Rate, tolerance: Tolerance): number {
  const total = (base: number): number => misfit(reference, base) + excess(seen, base, tolerance);
  let [low, high] = [reference.share, seen.share];
  for (let step = 0; step < 25; step++) {
    const third = (high - low) / 3;
    if (total(low + third) < total(high - third)) high -= third;
    else low += third;
  }
  return total((low + high) / 2);
}

/** The log odds that a sample's true share is `low` and not `high`. */
export function oddsOfLow(sample: Rate, low: number, high: number): number {
  return misfit(sample, high) - misfit(sample, low);
}

/** The same evidence for a count that should be near `expected`, in either direction. */
export const countEvidence = (count: number, expected: number): number =>
  (count > 0 ? count * Math.log(count / expected) : 0) - count + expected;
