// Bounds from the binomial likelihood. A normal interval has no width at zero failures, and at a 1% split it takes
// two failures among ten clients for proof.
import type { Interval } from '../../model/verdict.ts';
import type { Reach } from './sequence.ts';

const part = (a: number, b: number): number => (a > 0 ? a * Math.log(a / b) : 0);

/** Kullback-Leibler divergence of the share `seen` from the probability `truth`. */
export const divergence = (seen: number, truth: number): number => part(seen, truth) + part(1 - seen, 1 - truth);

/** The point between `inside` and `end` where `holds` stops being true, erring towards `end`. */
export function lastWhere(inside: number, end: number, holds: (value: number) => boolean, precision = 1e-7): number {
  for (let step = 0; step < 40 && Math.abs(end - inside) > precision; step++) {
    const middle = (inside + end) / 2;
    if (holds(middle)) inside = middle;
    else end = middle;
  }
  return end;
}

function around(estimate: number, size: number, reach: Reach, distance: (value: number) => number): Interval {
  const bound = (end: number, z: number): number =>
    lastWhere(estimate, end, (value) => 2 * size * distance(value) <= z * z);
  return { estimate, low: bound(0, reach[0]), high: bound(1, reach[1]) };
}

/** The probabilities that could have given `share` among `size` clients. */
export function rateBounds(share: number, size: number, reach: Reach): Interval {
  return around(share, size, reach, (truth) => divergence(share, truth));
}

/** The shares of `size` clients that could lie below their population's quantile `p`. */
export function rankBounds(p: number, size: number, reach: Reach): Interval {
  return around(p, size, reach, (seen) => divergence(seen, p));
}

/** `a` minus `b`, keeping each one's skew (the method of variance estimates recovery). */
export function difference(a: Interval, b: Interval): Interval {
  const estimate = a.estimate - b.estimate;
  return {
    estimate,
    low: estimate - Math.hypot(a.estimate - a.low, b.high - b.estimate),
    high: estimate + Math.hypot(a.high - a.estimate, b.estimate - b.low),
  };
}

/** `a` plus `b`, in the same way. */
export function addition(a: Interval, b: Interval): Interval {
  return difference(a, { estimate: -b.estimate, low: -b.high, high: -b.low });
}

/** `change` must be increasing. */
export function mapInterval({ estimate, low, high }: Interval, change: (value: number) => number): Interval {
  return { estimate: change(estimate), low: change(low), high: change(high) };
}

export const holdsZero = ({ low, high }: Interval): boolean => low <= 0 && high >= 0;
