// How near a chain is to its expiry. The alert FirstflightCertificateExpiring has the same limits.
import type { Validity } from '../../model/status.ts';

const [minuteMs, hourMs, dayMs] = [60_000, 3_600_000, 86_400_000];

export type ExpiryLevel = 'good' | 'warn' | 'bad';
type Dates = Pick<Validity, 'not_before' | 'not_after'>;

const lifeOf = ({ not_before, not_after }: Dates): number => Date.parse(not_after) - Date.parse(not_before);

/**
 * How urgent the expiry is. The limits shrink with the lifetime, or a six-day certificate would always be near its end.
 */
export function expiryLevel(first: Dates, leaf: Dates, nowMs: number): ExpiryLevel {
  const [leftMs, lifeMs] = [Date.parse(first.not_after) - nowMs, Math.max(lifeOf(first), lifeOf(leaf))];
  if (leftMs < Math.min(3 * dayMs, lifeMs / 12)) return 'bad';
  return leftMs < Math.min(14 * dayMs, lifeMs / 4) ? 'warn' : 'good';
}

/** A duration in words. It is rounded down, so that it never promises time that is not there. */
export function timeLeft(ms: number): string {
  if (ms >= 2 * dayMs) return `${Math.floor(ms / dayMs)} days`;
  return ms >= hourMs ? `${Math.floor(ms / hourMs)} h` : `${Math.floor(ms / minuteMs)} min`;
}

export interface Expiry {
  readonly level: ExpiryLevel;
  /** Such as `2 days left`. */
  readonly words: string;
  readonly not_after: string;
  /** The certificate that expires first, unless that is the leaf. */
  readonly authority: string | null;
}

export function expiryOf(first: Validity, leaf: Dates, nowMs: number): Expiry {
  const leftMs = Date.parse(first.not_after) - nowMs;
  const about = { not_after: first.not_after, authority: first.not_after === leaf.not_after ? null : first.subject };
  if ([first, leaf].some(({ not_before }) => nowMs < Date.parse(not_before)))
    return { ...about, level: 'bad', words: 'not yet valid' };
  const words = leftMs > 0 ? `${timeLeft(leftMs)} left` : `expired ${timeLeft(-leftMs)} ago`;
  return { ...about, level: expiryLevel(first, leaf, nowMs), words };
}
