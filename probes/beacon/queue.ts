import { RefusedError } from '../delivery/collector.ts';
import type { PageLoad } from '../delivery/page-load.ts';

const batchSize = 1000;

/** Reports on their way to the collector. They stay in memory: the public must not be able to fill the edge's disk. */
export class BeaconQueue {
  dropped = 0;
  readonly #pages: PageLoad[] = [];
  readonly #capacity: number;

  constructor(capacity = 50_000) {
    this.#capacity = capacity;
  }

  get waiting(): number {
    return this.#pages.length;
  }

  add(page: PageLoad): void {
    if (this.#pages.length < this.#capacity) this.#pages.push(page);
    else this.dropped += 1;
  }

  /**
   * Sends what waits. A batch that fails is kept; if it did arrive, the store deduplicates it. Calls must not overlap.
   */
  async drain(send: (pages: readonly PageLoad[]) => Promise<void>): Promise<void> {
    for (let left = this.#pages.length; left > 0; left -= batchSize) {
      const batch = this.#pages.slice(0, batchSize);
      try {
        if (batch.length > 0) await send(batch);
      } catch (error) {
        if (!(error instanceof RefusedError)) throw error;
        this.dropped += batch.length;
      }
      this.#pages.splice(0, batch.length);
    }
  }
}
