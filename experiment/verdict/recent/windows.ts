// One segment's clients in ever longer windows that end now, each with what the same kinds of client did before it.
import { controlArm } from '../../../model/record.ts';
import { type Fate, fates, reachMsOf, type SampleCell } from './periods.ts';
import { type Rate, riseEvidence } from './rise.ts';

/** Clients, in the order of `fates`. */
export type Counts = number[];

export interface Window {
  readonly lengthMs: number;
  /** The arm's clients and control's, in the stages that have the newest split. */
  readonly paired: { readonly arm: Counts; readonly control: Counts };
  readonly control: Counts;
  /** The arm's clients whose kind, a fingerprint, used to get through. */
  readonly known: Counts;
  /** For each fate, the share of `known` that their past predicts, and how many clients that prediction is worth. */
  readonly expected: readonly Rate[];
  /** The arm's other clients. */
  readonly strangers: Counts;
}

export interface WatchedArm {
  readonly arm: string;
  /** The stages that say something about what is served now. The others are only a past. */
  readonly stages: ReadonlySet<number>;
  /** Those of them that have the newest split. */
  readonly pairedStages: ReadonlySet<number>;
}

const none = (): Counts => fates.map(() => 0);
export const totalOf = (counts: Counts): number => counts.reduce((sum, own) => sum + own, 0);
export const countOf = (counts: Counts, those: readonly Fate[]): number =>
  those.reduce((sum, fate) => sum + counts[fates.indexOf(fate)]!, 0);

function add(sum: Counts, counts: readonly number[]): void {
  for (let fate = 0; fate < sum.length; fate++) sum[fate]! += counts[fate]!;
}

/** A kind has a past once this many of its clients have been seen, and most of them were served. */
const fewestKnown = 5;
/** A period this far above the past before it was a time of trouble. A day's rise and fall stays below that. */
const troubleEvidence = 6;
const troubleAbove = fates.map((fate) => ({ margin: fate === 'silent' ? 0.05 : 0.01, factor: 3 }));

/**
 * For each fate, the rate of one kind of client so far, times of trouble left out. Otherwise an outage would raise
 * what is expected, and a break that lasts would become the norm.
 */
type Past = readonly Rate[];
const noPast: Past = fates.map(() => ({ clients: 0, share: 0 }));

function extended(past: Past, counts: Counts): Past {
  const clients = totalOf(counts);
  if (clients === 0) return past;
  const shares = counts.map((own) => own / clients);
  const isTroubled = (fate: number): boolean =>
    fate > 0 && riseEvidence({ clients, share: shares[fate]! }, past[fate]!, troubleAbove[fate]!) > troubleEvidence;
  if (past.some((_, fate) => isTroubled(fate))) return past;
  return past.map((before, fate) => ({
    clients: before.clients + clients,
    share: (before.clients * before.share + counts[fate]!) / (before.clients + clients),
  }));
}

/** One kind of client, walking from the oldest period to the newest. */
class Kind {
  past = noPast;
  /** The arm's clients in the periods that are still ahead. */
  readonly ahead = none();
}

/** `past` has a list of cells for each block, the oldest first. Gives the longest window first. */
export function windowsOf(
  past: readonly (readonly SampleCell[])[],
  recent: readonly SampleCell[],
  { arm, stages, pairedStages }: WatchedArm,
): Window[] {
  const kinds = new Map<string, Kind>();
  const kindOf = (fingerprint: string): Kind =>
    kinds.get(fingerprint) ?? kinds.set(fingerprint, new Kind()).get(fingerprint)!;
  const [paired, control] = [{ arm: none(), control: none() }, none()];

  function tally(cell: SampleCell, sign: 1 | -1): void {
    if (!stages.has(cell.stage) || (cell.arm !== arm && cell.arm !== controlArm)) return;
    const counts = sign > 0 ? cell.counts : cell.counts.map((own) => -own);
    add(cell.arm === arm ? kindOf(cell.fingerprint).ahead : control, counts);
    if (pairedStages.has(cell.stage)) add(cell.arm === arm ? paired.arm : paired.control, counts);
  }

  function learn(cells: readonly SampleCell[]): void {
    // Control comes first, so that an arm that was broken from its start shows as trouble.
    for (const name of [controlArm, arm]) {
      const sums = new Map<string, Counts>();
      for (const { arm: own, fingerprint, counts } of cells) {
        if (own === name) add(sums.get(fingerprint) ?? sums.set(fingerprint, none()).get(fingerprint)!, counts);
      }
      for (const [fingerprint, counts] of sums) kindOf(fingerprint).past = extended(kindOf(fingerprint).past, counts);
    }
  }

  function windowFrom(slice: number): Window {
    const [known, strangers, predicted] = [none(), none(), none()];
    let variance = 0;
    for (const [fingerprint, { past: before, ahead }] of kinds) {
      const [clients, served] = [totalOf(ahead), before[0]!];
      const isKnown = fingerprint !== '' && served.clients >= fewestKnown && served.share > 0.5;
      add(isKnown ? known : strangers, ahead);
      if (!isKnown) continue;
      before.forEach(({ share }, fate) => (predicted[fate]! += clients * share));
      variance += (clients * clients) / served.clients;
    }
    const size = totalOf(known);
    const expected =
      size === 0 ? noPast : predicted.map((sum) => ({ clients: size ** 2 / variance, share: sum / size }));
    const copies = { paired: { arm: [...paired.arm], control: [...paired.control] }, control: [...control] };
    return { lengthMs: reachMsOf(slice), ...copies, known, expected, strangers };
  }

  for (const block of past) learn(block);
  for (const cell of recent) tally(cell, 1);
  const slices = [...Map.groupBy(recent, ({ slice }) => slice)].sort(([a], [b]) => b - a);
  return slices.map(([slice, cells]) => {
    const window = windowFrom(slice);
    for (const cell of cells) tally(cell, -1);
    learn(cells);
    return window;
  });
}
