// Tells which logs the store has acknowledged in full. An insert that fails may still have written some of its tables,
// so a log's end event can be in the store without the lines before it. The log must therefore stay until the
// collector's counters show that the whole batch was accepted.
import type { Progress } from '../progress.ts';

export interface Acks {
  /**
   * The instance id of the running collector, if it answers. Its counters cover only the end events that it read
   * itself.
   */
  collector(): Promise<string | undefined>;
  /**
   * Takes end events that were written for `collector` and are in the store. Gives those whose whole log is
   * acknowledged.
   */
  confirm(collector: string, ids: readonly string[]): Promise<string[]>;
}

/**
 * Acknowledgements from the collector's counters. Batches go in order, one at a time. So a log is acknowledged once the
 * collector has sent as many lines as it had read when the log's end event was first seen in the store.
 */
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
