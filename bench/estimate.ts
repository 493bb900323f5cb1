// Estimates from repeated rounds. The round is the unit, and not the connection, because whatever else the machine does
// affects all connections of a run alike.
import { sum } from '../queries/stats/clusters.ts';

export interface Estimate {
  /** The mean of the rounds. */
  readonly estimate: number;
  /** A 95% interval for it. Null after a single round. */
  readonly low: number | null;
  readonly high: number | null;
  readonly rounds: readonly number[];
}

/** Null is a figure that was not measured. */
export type Figure = Estimate | null;

const smallT = [12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262];

/** Student's t at 97.5%. From ten degrees of freedom on, the Cornish-Fisher series is within 0.1%. */
export function studentT(degrees: number): number {
  return smallT[degrees - 1] ?? 1.96 + 2.372 / degrees + 2.823 / degrees ** 2 + 2.556 / degrees ** 3;
}

/**
 * The mean of the rounds, with its interval. Null unless every round has a value: leaving out the rounds that failed
 * would bias the result.
 */
export function estimateOf(values: readonly (number | null)[]): Figure {
  const rounds = values.filter((value) => value !== null).filter(Number.isFinite);
  if (rounds.length === 0 || rounds.length < values.length) return null;
  const estimate = sum(rounds) / rounds.length;
  if (rounds.length === 1) return { estimate, low: null, high: null, rounds };
  const variance = sum(rounds.map((value) => (value - estimate) ** 2)) / (rounds.length - 1);
  const half = studentT(rounds.length - 1) * Math.sqrt(variance / rounds.length);
  return { estimate, low: estimate - half, high: estimate + half, rounds };
}

/** Works out a figure from others round by round, so that drift which they share cancels. */
export function derive<const Inputs extends readonly (Figure | undefined)[]>(
  inputs: Inputs,
  formula: (values: { [Index in keyof Inputs]: number }) => number,
): Figure {
  if (inputs.some((input) => !input)) return null;
  const valuesIn = (round: number) => inputs.map((input) => input!.rounds[round] ?? NaN);
  return estimateOf(inputs[0]!.rounds.map((_, round) => formula(valuesIn(round) as Parameters<typeof formula>[0])));
}

export const ratio = (a: Figure | undefined, b: Figure | undefined): Figure => derive([a, b], ([x, y]) => x / y);
export const difference = (a: Figure | undefined, b: Figure | undefined): Figure => derive([a, b], ([x, y]) => x - y);
/** How much larger `a` is than `b`, as a share of `b`. */
export const gain = (a: Figure | undefined, b: Figure | undefined): Figure => derive([a, b], ([x, y]) => x / y - 1);
