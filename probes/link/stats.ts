import type { NetworkProfile } from './profiles.ts';

export interface DirectionStats {
  /** Delivered, as IP packets. */
  readonly packets: number;
  readonly bytes: number;
  /** Dropped by the profile's loss, and by its full queue. */
  readonly lost: number;
  readonly overflowed: number;
  /** Dropped because this machine could not keep up. Any of these spoils a measurement. */
  readonly overruns: number;
  /** How long after their time packets were delivered. */
  readonly lateMeanUs: number;
  readonly lateMaxUs: number;
}

export interface LinkStats {
  readonly up: DirectionStats;
  readonly down: DirectionStats;
}

/** How the link fell short of its profile, if by more than 2% or 1 ms of the RTT. */
export function inaccuracyOf({ rttMs }: NetworkProfile, { up, down }: LinkStats): string | undefined {
  const [overruns, lateMs] = [up.overruns + down.overruns, (up.lateMeanUs + down.lateMeanUs) / 1000];
  if (overruns > 0) return `it dropped ${overruns} packets`;
  return lateMs > Math.max(1, rttMs / 50) ? `round trips took ${lateMs.toFixed(1)} ms too long on average` : undefined;
}
