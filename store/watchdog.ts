import { setTimeout as sleep } from 'node:timers/promises';
import { whenAborted } from '../infra/host/until.ts';
import type { Store } from '../model/store.ts';

const answerWithinMs = 7000;
const askEveryMs = 2000;

/**
 * Runs `work` for as long as the store goes on answering other statements. A slow query thus gets its time, while a
 * store that is frozen or cut off ends the wait within ten seconds.
 */
export async function whileStoreAnswers<T>(
  store: Store,
  work: (signal: AbortSignal) => Promise<T>,
  outer?: AbortSignal,
): Promise<T> {
  const ended = new AbortController();
  const signal = outer ? AbortSignal.any([outer, ended.signal]) : ended.signal;
  async function watch(): Promise<never> {
    for (;;) {
      await sleep(askEveryMs, undefined, { signal });
      await store.rows('SELECT 1', {}, { signal: AbortSignal.timeout(answerWithinMs) });
    }
  }
  const given = async (): Promise<never> => whenAborted(signal).then(() => Promise.reject(signal.reason as Error));
  return Promise.race([work(signal), given(), watch()]).finally(() => ended.abort());
}
