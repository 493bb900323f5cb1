// Histograms of times. Stored rollups depend on where the bins lie.
import { type Numbers, sum } from './clusters.ts';

export const binCount = 2048;
/** For a handshake's time, each bin is 1% wider than the last, from 1 µs to 11 minutes. */
export const logBinWidth = Math.log(1.01);

/**
 * A net time is what is left of a handshake's once its round trips are taken out, and can be below zero. Its bins are
 * 6 µs wide around zero, and 1.2% wide from a few milliseconds up to 54 s on either side.
 */
export const netBins = { zero: binCount / 2, unitUs: 500, width: 0.012 } as const;

/** Parallel arrays. */
export interface Histogram {
  readonly bins: Numbers;
  readonly counts: Numbers;
}

export function binOf(microseconds: number): number {
  return Math.min(binCount - 1, Math.floor(Math.log(Math.max(1, microseconds)) / logBinWidth));
}

export function netBinOf(microseconds: number): number {
  const bin = netBins.zero + Math.floor(Math.asinh(microseconds / netBins.unitUs) / netBins.width);
  return Math.max(0, Math.min(binCount - 1, bin));
}

/** The milliseconds at a place among the bins, which may lie within one. */
export type Scale = (place: number) => number;
export const timeScale: Scale = (place) => Math.exp(place * logBinWidth) / 1000;
export const netScale: Scale = (place) => (netBins.unitUs * Math.sinh((place - netBins.zero) * netBins.width)) / 1000;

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
export function quantileMs(shares: Float64Array, p: number, scale = timeScale): number {
  const rank = Math.min(Math.max(p, 1e-12), shares[binCount - 1]!);
  let [bin, last] = [0, binCount - 1];
  while (bin < last) {
    const middle = (bin + last) >> 1;
    if (shares[middle]! >= rank) last = middle;
    else bin = middle + 1;
  }
  const below = shares[bin - 1] ?? 0;
  return scale(bin + (rank - below) / (shares[bin]! - below));
}
