// An insert that fails may still have written some of its tables, so a log's end can be in the store without the lines
// before it. The log must therefore stay until the collector has had the whole batch taken.
import type { Progress } from '../progress.ts';

export interface Acks {
  /** The process that runs now, if one answers. Its counters say nothing about an end that another has read. */
  collector(): Promise<string | undefined>;
  /** Of the ends that were written for `collector` and have been seen in the store, those that are through. */
  confirm(collector: string, ids: readonly string[]): Promise<string[]>;
}

/** Batches go in order, one at a time. So an end is through once as many lines are sent as were read when it was seen. */
export function acksFrom(read: () => Promise<Omit<Progress, 'counts' | 'isReading'> | undefined>): Acks {
  let linesUpTo = new Map<string, number>();
  const ask = (): ReturnType<typeof read> => read().catch(() => undefined);
  return {
    collector: async () => (await ask())?.instance,
    async confirm(collector, ids) {
      const progress = await ask();
      // Lines that it gave up on could be any log's, and are read again at its next start.
      if (progress?.instance !== collector || progress.failedLines > 0) return [];
      linesUpTo = new Map(ids.map((id) => [id, linesUpTo.get(id) ?? progress.readLines]));
      return ids.filter((id) => progress.sentLines >= linesUpTo.get(id)!);
    },
  };
}
