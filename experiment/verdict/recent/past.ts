// What visits did before a window: the rates that the change detector expects of the clients in it.
import { outcomes, type SampleCell } from './periods.ts';
import { type Rate, riseEvidence } from './rise.ts';

/** The share of visits with each of `outcomes`, and how many visits those figures are worth. */
export interface Rates {
  readonly clients: number;
  readonly shares: readonly number[];
}

/** A period this far above the past before it was a time of trouble. A day's rise and fall stays below that. */
const troubleEvidence = 6;
const troubleAbove = outcomes.map((outcome) => ({ margin: outcome === 'silent' ? 0.05 : 0.01, factor: 3 }));
const noRates: Rates = { clients: 0, shares: outcomes.map(() => 0) };

/** The rate of these outcomes together, which are given by their codes. */
export function rateIn({ clients, shares }: Rates, codes: readonly number[]): Rate {
  let share = 0;
  for (const code of codes) share += shares[code]!;
  return { clients, share };
}

/**
 * Rates that are built up one period at a time. Times of trouble are left out: otherwise an outage would raise what is
 * expected, and a break would become the norm.
 */
export class Past {
  rates = noRates;
  readonly #period = outcomes.map(() => 0);
  #visits = 0;

  add(outcomeCode: number, visits: number): void {
    this.#period[outcomeCode]! += visits;
    this.#visits += visits;
  }

  endPeriod(): void {
    if (this.#visits === 0) return;
    if (!this.#isTroubled()) {
      const { clients: before, shares } = this.rates;
      const clients = before + this.#visits;
      this.rates = { clients, shares: shares.map((share, code) => (before * share + this.#period[code]!) / clients) };
    }
    for (let code = 0; code < outcomes.length; code++) this.#period[code] = 0;
    this.#visits = 0;
  }

  #isTroubled(): boolean {
    for (let code = 1; code < outcomes.length; code++) {
      if (this.#period[code] === 0) continue;
      const seen = { clients: this.#visits, share: this.#period[code]! / this.#visits };
      const before = { clients: this.rates.clients, share: this.rates.shares[code]! };
      if (riseEvidence(seen, before, troubleAbove[code]!) > troubleEvidence) return true;
    }
    return false;
  }
}

/** The rates of all the fingerprints that are mostly served. */
export function usualRates(periods: readonly (readonly SampleCell[])[]): Rates {
  const byFingerprint = new Map<string, number[]>();
  for (const cells of periods) {
    for (const { fingerprint, outcomeCode, visits } of cells) {
      let own = byFingerprint.get(fingerprint);
      if (!own) byFingerprint.set(fingerprint, (own = outcomes.map(() => 0)));
      own[outcomeCode]! += visits;
    }
  }
  const usual = new Past();
  for (const own of byFingerprint.values()) {
    if (2 * own[0]! > own.reduce((sum, visits) => sum + visits)) own.forEach((visits, code) => usual.add(code, visits));
  }
  usual.endPeriod();
  return usual.rates;
}
