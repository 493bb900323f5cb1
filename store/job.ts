import type { Config } from '../model/config/index.ts';
import type { Layout } from '../model/layout.ts';
import type { Environment } from '../model/secret.ts';
import type { Store } from '../model/store.ts';

export interface JobContext {
  /** With access to the private tables. */
  readonly store: Store;
  readonly config: Config;
  readonly layout: Layout;
  readonly env: Environment;
  readonly stopping: AbortSignal;
  /** The stack is stopping, so nothing can be left for a later round. */
  readonly isLastRound?: boolean;
}

/** Recurring work on the store. Each file in `jobs/` exports one by default, and the `store` role runs them. */
export interface Job {
  /** The rest between rounds, in `collector.batch_interval`s: rows arrive no more often than that. */
  readonly everyBatches: number;
  /** Runs once before the collector starts. A failure stops `up`. */
  prepare?(context: JobContext): Promise<void>;
  /** A failure shows in `status`, and the job runs again. */
  run(context: JobContext): Promise<void>;
}
