// The lease that lets one controller act at a time, across machines.
//
// ClickHouse has no compare-and-swap. A controller therefore writes its claim and then reads: of two that overlap, at
// least one sees the other and steps back. All times are the store's, so the machines' clocks do not matter.
import type { Store } from '../../model/store.ts';

export interface LeaseClaim {
  readonly actor: string;
  readonly id: string;
  readonly renewed: string;
}

export interface LeaseOptions {
  readonly experiment: string;
  /** The controller's id. It is the same after a crash, so that a controller need not wait out its own old claim. */
  readonly id: string;
  readonly actor: string;
  readonly lifetimeMs: number;
}

export class Lease {
  readonly #store: Store;
  readonly #options: LeaseOptions;

  constructor(store: Store, options: LeaseOptions) {
    this.#store = store;
    this.#options = options;
  }

  /** Takes or renews the lease. Gives the controller that stands in the way, or undefined on success. */
  async claim(): Promise<LeaseClaim | undefined> {
    const before = await liveClaims(this.#store, this.#options.experiment);
    const isOurs = ({ id }: LeaseClaim): boolean => id === this.#options.id;
    if (before.length > 0 && !before.some(isOurs)) return before[0];
    await this.#write(this.#options.lifetimeMs);
    const rival = (await liveClaims(this.#store, this.#options.experiment)).find((claim) => !isOurs(claim));
    if (rival) await this.release();
    return rival;
  }

  release(): Promise<void> {
    return this.#write(0);
  }

  #write(lifetimeMs: number): Promise<void> {
    return this.#store.run(
      `INSERT INTO controller_leases (experiment, holder, actor, renewed, expires)
       SELECT {experiment:String}, {id:String}, {actor:String}, now64(6), addMilliseconds(now64(6), {lifetimeMs:UInt32})`,
      { ...this.#options, lifetimeMs },
      { signal: AbortSignal.timeout(10_000) },
    );
  }
}

/** The claims that have not lapsed: one for each controller that runs. */
export function liveClaims(store: Store, experiment: string, deadlineMs = 10_000): Promise<LeaseClaim[]> {
  return store.rows<LeaseClaim>(
    `SELECT holder AS id, actor, renewed
     FROM (SELECT * FROM controller_leases WHERE experiment = {experiment:String} ORDER BY renewed DESC LIMIT 1 BY holder)
     WHERE expires > now64(6)`,
    { experiment },
    { signal: AbortSignal.timeout(deadlineMs) },
  );
}
