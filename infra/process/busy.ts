import { readFileSync } from 'node:fs';
import { availableParallelism, cpus } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';

/** The share of all cores that is in use, over the next 300 ms. */
export async function busyShare(): Promise<number> {
  const read = (): { idle: number; all: number } =>
    cpus().reduce(
      (total, { times }) => ({
        idle: total.idle + times.idle,
        all: Object.values(times).reduce((all, ms) => all + ms, total.all),
      }),
      { idle: 0, all: 0 },
    );
  const before = read();
  await sleep(300);
  const after = read();
  return 1 - (after.idle - before.idle) / Math.max(1, after.all - before.all);
}

/** Of the threads that could run at this moment, all but the one that asks. */
const othersRunning = (): number => parseInt(readFileSync('/proc/loadavg', 'utf8').split(' ')[3]!) - 1;

/** Waits until more than half of the cores have been free for 20 ms on end, or for 300 ms if they never are. */
export async function untilQuiet(): Promise<void> {
  const began = performance.now();
  for (let quietSince = began; performance.now() < Math.min(quietSince + 20, began + 300); await sleep(2)) {
    if (othersRunning() >= availableParallelism() / 2) quietSince = performance.now();
  }
}
