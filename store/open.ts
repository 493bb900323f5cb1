import { firstAnswerMs, isSchemaCurrent } from './schema/migrate.ts';
import type { PartialConfig } from '../model/config/index.ts';
import { CheckError } from '../model/errors.ts';
import type { Store } from '../model/store.ts';
import type { Surroundings } from '../infra/host/part.ts';
import { connectStore } from './connect.ts';
import { borrowEmbedded } from './embedded/start.ts';
import { requirePodsStore } from './in-cluster.ts';

export { connectStore };

/** Runs `work` on the store. If that is the embedded one and `up` is not running, it is started for that long. */
export async function withStore<T>(
  surroundings: Surroundings,
  config: PartialConfig,
  access: 'admin' | 'reader',
  work: (store: Store) => Promise<T>,
): Promise<T> {
  requirePodsStore(config);
  const giveBack = config.store.url === undefined ? await borrowEmbedded(config, surroundings) : undefined;
  const store = connectStore(config, surroundings.env, access);
  try {
    // The first statement has a deadline, so a frozen store is noticed even if `work` has none.
    if (access === 'reader') await store.rows('SELECT 1', {}, { signal: AbortSignal.timeout(firstAnswerMs) });
    else if (!(await isSchemaCurrent(store))) {
      throw new CheckError(
        "the store's schema is not up to date",
        'Migrate it by starting: firstflight up --only store',
      );
    }
    return await work(store);
  } finally {
    await store.close();
    await giveBack?.();
  }
}
