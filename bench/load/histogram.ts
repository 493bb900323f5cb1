/** `[microseconds, count]` in rising order, exact to three digits. */
export type Histogram = readonly (readonly [us: number, count: number])[];

export function sampleCount(histogram: Histogram): number {
  return histogram.reduce((total, [, count]) => total + count, 0);
}

/** The least value with the share `q` of all values at or below it. Null if there are none. */
export function quantileOf(histogram: Histogram, q: number): number | null {
  let left = Math.max(1, Math.ceil(q * sampleCount(histogram) - 1e-9));
  return histogram.find(([, count]) => (left -= count) <= 0)?.[0] ?? null;
}

export function meanOf(histogram: Histogram): number | null {
  const count = sampleCount(histogram);
  return count === 0 ? null : histogram.reduce((sum, [us, times]) => sum + us * times, 0) / count;
}

export function mergeHistograms(histograms: readonly Histogram[]): Histogram {
  const counts = new Map<number, number>();
  for (const [us, count] of histograms.flat()) counts.set(us, (counts.get(us) ?? 0) + count);
  return [...counts].sort(([a], [b]) => a - b);
}
