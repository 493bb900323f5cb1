import type { PartContext } from '../infra/host/part.ts';
import { repeat } from '../infra/host/repeat.ts';
import { whenAborted } from '../infra/host/until.ts';
import type { Store } from '../model/store.ts';
import { connectStore } from './connect.ts';
import { isSchemaCurrent } from './schema/migrate.ts';

/** Recurring work on the store, with the owner's login. */
export interface Job {
  readonly name: string;
  /** The pause before the next round. It is called after each one. */
  restMs(): number;
  /** One round of work. With `isLast`, it must leave nothing for later. */
  round(store: Store, stopping: AbortSignal, isLast: boolean): Promise<unknown>;
}

export interface RunningJob {
  /** For `status`: why the last round failed, if it did. */
  warnings(): string[];
  /** Stops after a last round, so that the newest records are ready for queries while `up` is not running. */
  stop(deadline: AbortSignal): Promise<void>;
}

/** Repeats a job once the store is migrated. A round that fails is tried again. */
export function startJob({ config, env }: Pick<PartContext, 'config' | 'env'>, job: Job): RunningJob {
  const store = connectStore(config, env, 'admin');
  let migrated = false;
  const loop = repeat(
    () => job.restMs(),
    async (stopping) => {
      // The store's own part reports a store that is away or not migrated.
      migrated ||= await isSchemaCurrent(store).catch(() => false);
      if (migrated) await job.round(store, stopping, false);
    },
  );
  return {
    warnings: () => (loop.failure() ? [`The ${job.name} job failed: ${loop.failure()}`] : []),
    async stop(deadline) {
      const finish = async (): Promise<void> => {
        await loop.stop();
        if (migrated && !deadline.aborted) await job.round(store, deadline, true).catch(() => {});
      };
      await Promise.race([finish(), whenAborted(deadline)]);
      await store.close();
    },
  };
}
