import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf } from '../../model/errors.ts';

export interface Repeating {
  /** Why the last round failed, if it did. */
  failure(): string | undefined;
  /** Waits for the round in progress. */
  stop(): Promise<void>;
}

/** Runs `round` now, and again `everyMs` after each one ends, whether or not it failed. */
export function repeat(
  everyMs: number | (() => number),
  round: (stopping: AbortSignal) => void | Promise<void>,
): Repeating {
  const controller = new AbortController();
  const { signal } = controller;
  let failure: string | undefined;
  const loop = (async () => {
    while (!signal.aborted) {
      try {
        await round(signal);
        failure = undefined;
      } catch (error) {
        failure = messageOf(error);
      }
      await sleep(typeof everyMs === 'number' ? everyMs : everyMs(), undefined, { signal }).catch(() => {});
    }
  })();
  return {
    failure: () => failure,
    stop: () => (controller.abort(), loop),
  };
}
