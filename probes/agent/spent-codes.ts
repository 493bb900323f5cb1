import { setTimeout as sleep } from 'node:timers/promises';
import { type Journey, totpVariablesOf } from '../journeys/journey.ts';

/** Delays a visit, before its time counts, until there is a new one-time code: a site takes each code only once. */
export class SpentCodes {
  /** By variable, when its last code ends. */
  readonly #endMs = new Map<string, number>();
  /** By journey, the variables that it has been seen to use. */
  readonly #used = new Map<string, Set<string>>();

  note(journey: string, spent: Readonly<Record<string, number>> = {}): void {
    this.#used.set(journey, new Set([...(this.#used.get(journey) ?? []), ...Object.keys(spent)]));
    for (const [variable, endMs] of Object.entries(spent)) this.#endMs.set(variable, endMs);
  }

  /** Waits until the journey's variables give new codes. A module that has yet to run might use any variable. */
  async awaitFresh(journey: Journey, signal: AbortSignal): Promise<void> {
    const variables = totpVariablesOf(journey) ?? this.#used.get(journey.name) ?? this.#endMs.keys();
    const waitMs = Math.max(0, ...[...variables].map((variable) => (this.#endMs.get(variable) ?? 0) - Date.now()));
    // The limit is for a clock that was set back.
    if (waitMs > 0) await sleep(Math.min(waitMs, 300_000), undefined, { signal });
  }
}
