import { cpus } from 'node:os';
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
