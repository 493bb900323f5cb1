// One segment's clients in ever longer windows that end now, each with what the same kinds of client did before it.
import { type Counts, countOf, noCounts, placesOf, type Tally, totalPlace } from './counts.ts';
import { Past, type Rates } from './past.ts';
import { outcomes, reachMsOf } from './periods.ts';

/** A cell of the sample, as it stands to the arm that is being tested. */
export interface WatchedCell {
  readonly slice: number;
  readonly fingerprint: string;
  readonly outcomeCode: number;
  /** In `Counts`. */
  readonly place: number;
  readonly visits: number;
  readonly clients: number;
  readonly side: 'arm' | 'control' | 'other';
  /** Its stage served what is served now. A cell of another stage is only a past to compare with. */
  readonly isCurrent: boolean;
  /** Its stage has the newest split. */
  readonly isPaired: boolean;
}

export interface Window {
  readonly lengthMs: number;
  /** The arm's clients and control's, in the stages that have the newest split. */
  readonly paired: { readonly arm: Counts; readonly control: Counts };
  readonly control: Tally;
  /** The arm's clients, without those of unknown or very rare fingerprints. */
  readonly everyone: Tally;
  /** What all such visits did before the window. */
  readonly earlier: Rates;
  /** The arm's clients whose fingerprint used to get through, and those of other fingerprints that got in somehow. */
  readonly known: Tally;
  /** What their past predicts for `known`. */
  readonly expected: Rates;
  /** The share of control's earlier visits that ended in a client that is its own control. */
  readonly ownControlShare: number;
  /** The visits that all arms together would serve in this time, at the pace of the time just before. */
  usuallyServed(): number;
}

/**
 * The failures of clients that are their own control: the client's own record pins them on the arm. A hang-up and a
 * rescue do not, since that is also how a lost packet and a retry appear.
 */
export const ownControls = {
  refused: placesOf(['rejected', 'unmatched'], ['rescued', 'lost']),
  hung_up: placesOf(['hung_up'], ['lost']),
  silent: placesOf(['silent'], ['rescued', 'lost']),
};
const isOwnControl = noCounts().map((_, place) => Object.values(ownControls).some((own) => own.includes(place)));
const neverIn = placesOf(outcomes.slice(1), ['unhelped', 'stranger']);

/** A fingerprint has a past once it has had this many visits. */
const fewestKnown = 5;
/** The pace of traffic is taken from at least this many visits. */
const fewestForPace = 30;
/** A gap in the visits before a window counts as part of it, up to this length. A longer one is the site's night. */
const longestGapMs = 1_200_000;

const noTally = (): Tally => ({ clients: noCounts(), visits: noCounts() });
const copyOf = ({ clients, visits }: Tally): Tally => ({ clients: clients.slice(), visits: visits.slice() });

function add(counts: Counts, place: number, count: number): void {
  counts[place]! += count;
  counts[totalPlace]! += count;
}

function addTo(tally: Tally, place: number, clients: number, visits: number): void {
  add(tally.clients, place, clients);
  add(tally.visits, place, visits);
}

/** The clients of one fingerprint. */
class Kind {
  readonly past = new Past();
  /** Its past includes control's, so it shows how this kind does without the arm. */
  hasControl = false;
  /** The arm's, in the window. */
  readonly ahead = noTally();
  readonly isNamed: boolean;

  constructor(fingerprint: string) {
    this.isNamed = fingerprint !== '';
  }
}

type Served = readonly { readonly slice: number; readonly visits: number }[];

/** `served` has the slices before the window, the oldest first. */
function usuallyServed(served: Served, slice: number): number {
  const sinceLastMs = reachMsOf((served.at(-1)?.slice ?? 0) - 1);
  const lengthMs = Math.max(reachMsOf(slice), sinceLastMs <= longestGapMs ? sinceLastMs : 0);
  let [visits, ms] = [0, lengthMs];
  for (const before of served.toReversed()) {
    if (visits >= fewestForPace && reachMsOf(before.slice - 1) >= 2 * lengthMs) break;
    visits += before.visits;
    ms = Math.max(ms, reachMsOf(before.slice) - lengthMs);
  }
  return (visits * lengthMs) / ms;
}

/** The window, whose start moves from the oldest slice to the newest, and the past that it leaves behind. */
class Walk {
  readonly #kinds: Kind[] = [];
  readonly #byFingerprint = new Map<string, Kind>();
  readonly #arm = noTally();
  readonly #everyone = noTally();
  readonly #control = noTally();
  readonly #paired = { arm: noCounts(), control: noCounts() };
  readonly #earlier = new Past();
  readonly #controlsPast = { visits: 0, ownControls: 0 };
  readonly #served: Served[number][] = [];

  #kindOf(fingerprint: string): Kind {
    let kind = this.#byFingerprint.get(fingerprint);
    if (!kind) {
      this.#kinds.push((kind = new Kind(fingerprint)));
      this.#byFingerprint.set(fingerprint, kind);
    }
    return kind;
  }

  /** Puts a cell into the window, or takes it out. */
  count({ side, isCurrent, isPaired, fingerprint, place, clients, visits }: WatchedCell, sign: 1 | -1): void {
    if (!isCurrent || side === 'other') return;
    if (isPaired) add(side === 'arm' ? this.#paired.arm : this.#paired.control, place, sign * clients);
    addTo(side === 'arm' ? this.#arm : this.#control, place, sign * clients, sign * visits);
    if (side === 'control') return;
    const kind = this.#kindOf(fingerprint);
    addTo(kind.ahead, place, sign * clients, sign * visits);
    if (kind.isNamed) addTo(this.#everyone, place, sign * clients, sign * visits);
  }

  /**
   * Adds one period to the past. Control comes first, so that an arm that was broken from its start shows as trouble.
   */
  learn(cells: readonly WatchedCell[]): void {
    this.#learnSide(cells, 'control');
    this.#learnSide(cells, 'arm');
  }

  #learnSide(cells: readonly WatchedCell[], wanted: WatchedCell['side']): void {
    for (const { side, fingerprint, outcomeCode, place, visits, clients } of cells) {
      if (side !== wanted) continue;
      const kind = this.#kindOf(fingerprint);
      kind.past.add(outcomeCode, visits);
      if (kind.isNamed) this.#earlier.add(outcomeCode, visits);
      // Only control gives the base rate of rescues: in the arm they may be the very harm that is sought.
      if (side !== 'control') continue;
      kind.hasControl = true;
      this.#controlsPast.visits += visits;
      if (isOwnControl[place]) this.#controlsPast.ownControls += clients;
    }
    for (const kind of this.#kinds) kind.past.endPeriod();
    this.#earlier.endPeriod();
  }

  /** Moves the window's oldest slice into the past. */
  pass(cells: readonly WatchedCell[]): void {
    let visits = 0;
    for (const cell of cells) {
      this.count(cell, -1);
      if (cell.outcomeCode === 0) visits += cell.visits;
    }
    this.learn(cells);
    this.#served.push({ slice: cells[0]!.slice, visits });
  }

  /** `usual` stands in for the past of a fingerprint that has none. */
  window(slice: number, usual: Rates): Window {
    const known = copyOf(this.#arm);
    const predicted = outcomes.map(() => 0);
    let variance = 0;
    let withoutPast = 0;
    for (const { past, hasControl, isNamed, ahead } of this.#kinds) {
      let visits = countOf(ahead.visits);
      if (visits === 0) continue;
      const hasPast = isNamed && past.rates.clients >= fewestKnown;
      const isKnown = hasPast && past.rates.shares[0]! > 0.5;
      if (!isKnown) {
        visits -= countOf(ahead.visits, neverIn);
        for (const place of neverIn) addTo(known, place, -ahead.clients[place]!, -ahead.visits[place]!);
      }
      const rates = isKnown || (hasPast && hasControl) ? past.rates : usual;
      for (let at = 0; at < predicted.length; at++) predicted[at]! += visits * rates.shares[at]!;
      if (rates === usual) withoutPast += visits;
      else variance += (visits * visits) / rates.clients;
    }
    if (withoutPast > 0) variance += (withoutPast * withoutPast) / usual.clients;
    const size = countOf(known.visits);
    const passed = this.#served.length;
    return {
      lengthMs: reachMsOf(slice),
      paired: { arm: this.#paired.arm.slice(), control: this.#paired.control.slice() },
      control: copyOf(this.#control),
      everyone: copyOf(this.#everyone),
      earlier: this.#earlier.rates,
      known,
      expected: { clients: size && (size * size) / variance, shares: predicted.map((sum) => size && sum / size) },
      ownControlShare: this.#controlsPast.ownControls / Math.max(1, this.#controlsPast.visits),
      usuallyServed: () => usuallyServed(this.#served.slice(0, passed), slice),
    };
  }
}

/** One segment's cells: a list for each block of the past, and one for each recent slice that has any. Oldest first. */
export interface Periods {
  readonly past: readonly (readonly WatchedCell[])[];
  readonly recent: readonly (readonly WatchedCell[])[];
}

/** Gives the longest window first. `usual` stands in for the past of a fingerprint that has none. */
export function windowsOf({ past, recent }: Periods, usual: Rates): Window[] {
  const walk = new Walk();
  for (const cells of past) walk.learn(cells);
  for (const cells of recent) for (const cell of cells) walk.count(cell, 1);
  return recent.map((cells) => {
    const window = walk.window(cells[0]!.slice, usual);
    walk.pass(cells);
    return window;
  });
}
