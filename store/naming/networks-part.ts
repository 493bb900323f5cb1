import { InputError } from '../../model/errors.ts';
import { loadNetworks, networkKinds, stampOf } from './networks.ts';
import type { Job, JobContext } from '../job.ts';

interface Seen {
  stamp: string;
  /** The stamp that was last loaded, or refused with `error`. */
  judged: string;
  error?: InputError;
}

const seenBy = new WeakMap<JobContext['store'], Map<string, Seen>>();

/** Follows the files in `networks`, which GeoLite2's updater replaces twice a week. */
export default {
  everyBatches: 1,
  async prepare({ store, config, env }) {
    const seen = new Map<string, Seen>();
    for (const kind of networkKinds) {
      const stamp = stampOf(config, kind);
      await loadNetworks(store, config, env, kind);
      seen.set(kind, { stamp, judged: stamp });
    }
    seenBy.set(store, seen);
  },
  async run({ store, config, env }) {
    const errors: string[] = [];
    for (const kind of networkKinds) {
      const seen = seenBy.get(store)!.get(kind)!;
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
      if (seen.error) errors.push(seen.error.message);
    }
    if (errors.length > 0) throw new InputError(`${errors.join('; ')}. The networks loaded before are still used.`);
  },
} satisfies Job;
