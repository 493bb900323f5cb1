// The store that the verdict's and the dashboard's benchmarks share: 100 million connections over 28 days.
// BIG_STORE_ROWS sets another size. BIG_STORE_DIR keeps the store, so that the next run need not fill it again.
import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { refreshRollups } from '../../queries/rollups/options.ts';
import { readIfPresent, writeAtomically } from '../../infra/files.ts';
import { scratchDir } from '../support/basics.ts';
import { startStore } from '../support/store.ts';
import { fillStore, type Traffic } from '../support/traffic.ts';

export async function openBigStore() {
  const dir = process.env.BIG_STORE_DIR ?? scratchDir();
  mkdirSync(dir, { recursive: true });
  const file = join(dir, 'traffic.json');
  const wanted = { rows: Number(process.env.BIG_STORE_ROWS ?? 1e8), days: 28, endMs: Date.now(), filled: false };
  const traffic: Required<Traffic> & { filled: boolean } = JSON.parse(readIfPresent(file) ?? JSON.stringify(wanted));
  writeAtomically(file, JSON.stringify(traffic));
  // Rows must not expire from a kept store. The verdict's memory is measured, so the store's limit must not hide it.
  const store = await startStore({ store: { memory: '8GB', retention: { raw: '365d' } } }, dir);
  try {
    if (!traffic.filled) {
      await fillStore(store.admin, traffic, (rows) => console.error(`${rows.toLocaleString('en-US')} rows`));
      writeAtomically(file, JSON.stringify({ ...traffic, filled: true }));
    }
    await refreshRollups(store.admin, store.config);
  } catch (error) {
    await store.stop();
    throw error;
  }
  return { ...store, traffic };
}
