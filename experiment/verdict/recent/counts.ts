// Visits and clients, counted by outcome and history.
import { histories, type History, type Outcome, outcomes } from './periods.ts';

/** A count at each `placeOf`, and their sum at `totalPlace`. */
export type Counts = number[];

export interface Tally {
  readonly clients: Counts;
  readonly visits: Counts;
}

export const totalPlace = outcomes.length * histories.length;
const zeros = Array.from({ length: totalPlace + 1 }, () => 0);
export const noCounts = (): Counts => zeros.slice();

export const placeOf = (outcomeCode: number, historyCode: number): number =>
  outcomeCode * histories.length + historyCode;

/** The places of each of these outcomes with each of these histories. */
export const placesOf = (those: readonly Outcome[], known: readonly History[] = histories): number[] =>
  those.flatMap((outcome) => known.map((history) => placeOf(outcomes.indexOf(outcome), histories.indexOf(history))));

/** The count at these places, or at all. */
export function countOf(counts: Counts, places?: readonly number[]): number {
  if (!places) return counts[totalPlace]!;
  let sum = 0;
  for (let at = 0; at < places.length; at++) sum += counts[places[at]!]!;
  return sum;
}
