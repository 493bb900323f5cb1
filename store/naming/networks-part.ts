import type { Part } from '../../infra/host/part.ts';
import type { Config } from '../../model/config/index.ts';
import { InputError } from '../../model/errors.ts';
import type { Environment } from '../../model/secret.ts';
import type { Store } from '../../model/store.ts';
import { connectStore } from '../connect.ts';
import { startJob } from '../job.ts';
import { loadNetworks, networkKinds, stampOf } from './networks.ts';

/** What is known of one kind's files. A stamp is their size and time, from `stampOf`. */
interface Seen {
  /** At the last look. */
  stamp: string;
  /** The stamp that was last loaded, or refused with `error`. */
  judged?: string;
  error?: InputError;
}

/** Gives a function that loads each file in `networks` if it has changed, and has not changed since the call before. */
export function followNetworks(config: Config, env: Environment): (store: Store) => Promise<void> {
  const files = networkKinds.map((kind) => ({ kind, seen: { stamp: stampOf(config, kind) } as Seen }));
  let loadedOnce = false;
  return async (store) => {
    for (const { kind, seen } of files) {
      const stamp = stampOf(config, kind);
      // A file that is still being written would load as a shorter one.
      if (stamp === seen.stamp && stamp !== seen.judged) {
        seen.error = await loadNetworks(store, config, env, kind).then(
          () => undefined,
          (error: Error) => (error instanceof InputError ? error : Promise.reject(error)),
        );
        seen.judged = stamp;
      }
      seen.stamp = stamp;
    }
    const errors = files.flatMap(({ seen }) => seen.error ?? []);
    if (errors.length === 0) return void (loadedOnce = true);
    if (!loadedOnce) throw errors[0];
    throw new InputError(
      `${errors.map(({ message }) => message).join('; ')}. The networks loaded before are still used.`,
    );
  };
}

/** Follows the files in `networks`, which GeoLite2's updater replaces twice a week. */
export const networksPart: Part = {
  name: 'networks',
  role: 'store',
  async start(context) {
    const follow = followNetworks(context.config, context.env);
    // Rows are labelled as they arrive, so the first load comes before the collector starts, if the store is there.
    const store = connectStore(context.config, context.env, 'admin');
    const isThere = await store.rows('SELECT 1', {}, { signal: AbortSignal.timeout(3000) }).catch(() => false);
    try {
      if (isThere) await follow(store);
    } finally {
      await store.close();
    }
    return startJob(context, 'networks', 1, follow);
  },
};
