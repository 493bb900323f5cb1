// An insert that fails may still have written some of its tables, so a log's end can be in the store without the lines
// before it. The queue would hold those. Without one, the log must stay until the collector has had the whole batch taken.
import type { EventRecord } from '../../infra/host/events.ts';
import type { Progress } from '../progress.ts';

/** `void`: the collector has started since the log was ended, so its counters say nothing about that end. */
export type Receipt = 'given' | 'awaited' | 'void';

/** Takes an end that has been seen in the store. */
export type Receipts = (end: Pick<EventRecord, 'id' | 'time_ms'>) => Promise<Receipt>;

/** Batches go in order, one at a time. So an end is through once as many lines are sent as were read when it was seen. */
export function receiptsFrom(read: () => Promise<Omit<Progress, 'counts'>>): Receipts {
  const linesUpTo = new Map<string, number>();
  return async ({ id, time_ms }) => {
    const progress = await read().catch(() => undefined);
    if (!progress) return 'awaited';
    const lines = linesUpTo.get(id) ?? progress.readLines;
    linesUpTo.delete(id);
    if (progress.startedMs >= time_ms) return 'void';
    if (progress.sentLines >= lines) return 'given';
    linesUpTo.set(id, lines);
    return 'awaited';
  };
}
