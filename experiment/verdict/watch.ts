// "Is there harm now?", cheap enough to ask every few seconds. It is the verdict's change detector on fewer rows.
import type { Config } from '../../model/config/index.ts';
import type { Store } from '../../model/store.ts';
import { type Delivery, readDeliveries } from '../../queries/comparison/edges.ts';
import { readServings } from '../stages/servings.ts';
import { withRecentBreakages } from './recent/breakages.ts';
import { lookAtPresent } from './recent/look.ts';
import { type BlockCache, recordsPerLook } from './recent/sample.ts';
import { readStanding } from './standing.ts';
import { isAllControl } from './state.ts';
import { breakageSentence, findingSentence } from './words.ts';

/** A delivery is counted a moment before its rows can be read. */
const readableAfterMs = 2000;
const mostReasons = 4;

export interface HarmWatch {
  /** Why to roll back now; empty if there is no such harm. */
  look(signal?: AbortSignal): Promise<string[]>;
}

/** `store` needs access to the private tables. A look costs one small query unless connections have arrived. */
export function watchForHarm(store: Store, config: Config): HarmWatch {
  const experiment = config.experiment.name;
  const cache: BlockCache = new Map();
  /** The newest delivery at the last look that found no harm, and when a look first saw that delivery. */
  let cleared = { arrivedMs: -1, seenAt: 0, isSettled: false };

  async function harmIn(deliveries: readonly Delivery[], signal?: AbortSignal): Promise<string[]> {
    const [standing, servings] = await Promise.all([
      readStanding(store, config, { experiment, signal }),
      readServings(store, experiment, { signal }),
    ]);
    if (isAllControl(standing.inForce?.percents)) return [];
    const options = {
      experiment,
      sinceMs: standing.attemptStartMs,
      servings,
      most: recordsPerLook.guard,
      deliveries,
      cache,
    };
    const present = await lookAtPresent(store, config, options, { signal });
    const harm = present.recent.findings.filter(({ kind }) => kind === 'harm');
    if (harm.length === 0) return [];
    // Names are a courtesy, and a rollback does not wait for a query that fails.
    const named = await withRecentBreakages(store, experiment, [], present, { signal }).catch(() => []);
    return [
      ...named
        .filter(({ confirmed }) => confirmed)
        .slice(0, mostReasons)
        .map(breakageSentence),
      ...harm.slice(0, mostReasons).map(findingSentence),
    ];
  }

  return {
    async look(signal) {
      const deliveries = await readDeliveries(store, { signal });
      const [arrivedMs, now] = [Math.max(0, ...deliveries.map((one) => one.arrivedMs)), performance.now()];
      const isSame = arrivedMs === cleared.arrivedMs;
      if (isSame && (cleared.isSettled || now < cleared.seenAt + readableAfterMs)) return [];
      const reasons = await harmIn(deliveries, signal);
      if (reasons.length === 0) cleared = { arrivedMs, seenAt: now, isSettled: isSame };
      return reasons;
    },
  };
}
