import { readFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { until } from '../../infra/host/until.ts';

/** How many threads are runnable now, not counting this one. */
const othersRunning = (): number => parseInt(readFileSync('/proc/loadavg', 'utf8').split(' ')[3]!) - 1;

/** Waits until more than half of the cores have been free for 20 ms on end, or for 300 ms if they never are. */
export async function untilQuiet(): Promise<void> {
  let quietSince = performance.now();
  function hasBeenQuiet(): boolean {
    if (othersRunning() >= availableParallelism() / 2) quietSince = performance.now();
    return performance.now() >= quietSince + 20;
  }
  await until(hasBeenQuiet, { withinMs: 300, everyMs: 2 });
}
