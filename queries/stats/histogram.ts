// Handshake times in bins that are each 1% wider than the last, from 1 µs to 11 minutes. Stored rollups depend on it.
import { type Numbers, sum } from './clusters.ts';

export const binCount = 2048;
export const logBinWidth = Math.log(1.01);

/** Parallel arrays. */
export interface Histogram {
  readonly bins: Numbers;
  readonly counts: Numbers;
}

export function binOf(microseconds: number): number {
  return Math.min(binCount - 1, Math.floor(Math.log(Math.max(1, microseconds)) / logBinWidth));
}

/** The share at or below each bin, in a mixture of histograms whose weights add up to 1. */
export function cumulative(histograms: readonly Histogram[], weights: readonly number[]): Float64Array {
  const shares = new Float64Array(binCount);
  histograms.forEach(({ bins, counts }, part) => {
    const scale = weights[part]! / sum(counts);
    for (let index = 0; index < bins.length; index++) shares[bins[index]!]! += scale * counts[index]!;
  });
  for (let bin = 1; bin < binCount; bin++) shares[bin]! += shares[bin - 1]!;
  return shares;
}

/** In milliseconds, interpolated within its bin. */
export function quantileMs(shares: Float64Array, p: number): number {
  const rank = Math.min(Math.max(p, 1e-12), shares[binCount - 1]!);
  let [bin, last] = [0, binCount - 1];
  while (bin < last) {
    const middle = (bin + last) >> 1;
    if (shares[middle]! >= rank) last = middle;
    else bin = middle + 1;
  }
  const below = shares[bin - 1] ?? 0;
  return Math.exp((bin + (rank - below) / (shares[bin]! - below)) * logBinWidth) / 1000;
}
