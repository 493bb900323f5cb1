import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';

export interface WaitOptions {
  readonly withinMs: number;
  /** The rest between two tries. */
  readonly everyMs?: number;
  /** Ends the wait early, like the deadline. */
  readonly signal?: AbortSignal;
}

/**
 * Tries at least once, and again until `attempt` gives something other than false, null or undefined. Gives that, or
 * undefined once the time is up. An error ends the wait. A change of the system's clock does not move the deadline.
 */
export async function until<T>(
  attempt: () => T | false | null | undefined | Promise<T | false | null | undefined>,
  { withinMs, everyMs = 100, signal }: WaitOptions,
): Promise<T | undefined> {
  const end = performance.now() + withinMs;
  for (;;) {
    const result = await attempt();
    if (result !== false && result !== null && result !== undefined) return result;
    const leftMs = end - performance.now();
    if (leftMs <= 0) return undefined;
    await sleep(Math.min(everyMs, leftMs), undefined, { signal }).catch(() => {});
    if (signal?.aborted) return undefined;
  }
}

/** Resolves when the signal aborts, or at once if it has. */
export async function whenAborted(signal: AbortSignal): Promise<void> {
  if (!signal.aborted) await once(signal, 'abort');
}
