// What the verdict's benchmarks share.
import type { Store } from '../../model/store.ts';

export function reportTarget(text: string, met: boolean) {
  console.log(`${text}: ${met ? 'met' : 'MISSED'}`);
  if (!met) process.exitCode = 1;
}

export async function timed<T>(work: () => Promise<T>): Promise<[T, number]> {
  const began = performance.now();
  return [await work(), (performance.now() - began) / 1000];
}

/** The store's tracked memory and this process's resident set, each at its highest while `work` runs. */
export async function peakBytes(store: Store, work: () => Promise<unknown>) {
  let [peak, running] = [0, true];
  const done = work().finally(() => (running = false));
  while (running) {
    const [{ value }] = await store.rows<{ value: number }>(
      "SELECT value FROM system.metrics WHERE metric = 'MemoryTracking'",
    );
    peak = Math.max(peak, value);
  }
  await done;
  return peak + process.resourceUsage().maxRSS * 1024;
}

/** Of the store's statements and this process, so far. Unlike the clock, it holds on a busy machine. */
export async function cpuSeconds(store: Store) {
  const [{ us }] = await store.rows<{ us: number }>(
    "SELECT sum(value) AS us FROM system.events WHERE event IN ('UserTimeMicroseconds', 'SystemTimeMicroseconds')",
  );
  const { user, system } = process.cpuUsage();
  return (us + user + system) / 1e6;
}
