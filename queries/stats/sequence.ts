/** What an interval promises. */
export interface Level {
  /** The chance that it ever misses, over any number of looks. */
  readonly alpha: number;
  /** It is narrowest near this size, and widens fast below it but only slowly above. It must not follow the data. */
  readonly tunedFor: number;
}

/** The size of one sample that is as precise as the difference of two. */
export function pairedSize(a: number, b: number): number {
  return a > 0 && b > 0 ? (a * b) / (a + b) : 0;
}

/** Stands where 1.96 would for a single look: the asymptotic confidence sequence of Waudby-Smith et al. */
export function boundary(size: number, { alpha, tunedFor }: Level): number {
  const logs = -2 * Math.log(alpha);
  const time = (size * (logs + Math.log(1 + logs))) / tunedFor;
  return Math.sqrt(((time + 1) / time) * (Math.log(time + 1) + logs));
}
