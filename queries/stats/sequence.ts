import type { ByArm } from '../../model/verdict.ts';

/** What an interval promises. */
export interface Level {
  /** The chance that it ever misses, over any number of checks. */
  readonly alpha: number;
  /** It is narrowest near this size, and widens fast below it but only slowly above. It must not follow the data. */
  readonly tunedFor: number;
  /** The level of a change's upper end, if it has its own: that end shows safety, and the lower one harm. */
  readonly upper?: Level;
}

/** The size of one sample that is as precise as the difference of two. */
export function pairedSize(a: number, b: number): number {
  return a > 0 && b > 0 ? (a * b) / (a + b) : 0;
}

/**
 * The standard errors that an interval reaches, in place of 1.96: the asymptotic confidence sequence of Waudby-Smith et
 * al.
 */
export function boundary(size: number, { alpha, tunedFor }: Level): number {
  const logs = -2 * Math.log(alpha);
  const time = (size * (logs + Math.log(1 + logs))) / tunedFor;
  return Math.sqrt(((time + 1) / time) * (Math.log(time + 1) + logs));
}

/** How many standard errors an interval reaches below its estimate, and above. */
export type Reach = readonly [below: number, above: number];

/** Each arm's reach, for an interval of treatment minus control. */
export function reachOf(sizes: ByArm<{ size: number }>, level: Level): ByArm<Reach> {
  const size = pairedSize(sizes.control.size, sizes.treatment.size);
  const [below, above] = [boundary(size, level), boundary(size, level.upper ?? level)];
  return { treatment: [below, above], control: [above, below] };
}
