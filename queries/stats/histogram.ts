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

/** The share at or below each bin, from the lowest bin that is in use to the highest. */
export interface Cumulative {
  readonly firstBin: number;
  readonly upTo: readonly number[];
}

/** The distribution of a mixture of histograms whose weights add up to 1. */
export function cumulative(histograms: readonly Histogram[], weights: readonly number[]): Cumulative {
  let firstBin = binCount - 1;
  let lastBin = 0;
  for (const { bins } of histograms) {
    for (let index = 0; index < bins.length; index++) {
      firstBin = Math.min(firstBin, bins[index]!);
      lastBin = Math.max(lastBin, bins[index]!);
    }
  }
  const upTo = new Array<number>(Math.max(1, lastBin - firstBin + 1)).fill(0);
  histograms.forEach(({ bins, counts }, part) => {
    const scale = weights[part]! / sum(counts);
    for (let index = 0; index < bins.length; index++) upTo[bins[index]! - firstBin]! += scale * counts[index]!;
  });
  for (let at = 1; at < upTo.length; at++) upTo[at]! += upTo[at - 1]!;
  return { firstBin, upTo };
}

/** The quantile `p` in milliseconds, interpolated within its bin. */
export function quantileMs({ firstBin, upTo }: Cumulative, p: number, scale = timeScale): number {
  const rank = Math.min(Math.max(p, 1e-12), upTo.at(-1)!);
  let [at, last] = [0, upTo.length - 1];
  while (at < last) {
    const middle = (at + last) >> 1;
    if (upTo[middle]! >= rank) last = middle;
    else at = middle + 1;
  }
  const below = at > 0 ? upTo[at - 1]! : 0;
  return scale(firstBin + at + (rank - below) / (upTo[at]! - below));
}
