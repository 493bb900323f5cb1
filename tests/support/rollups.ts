import assert from 'node:assert/strict';
import type { Store } from '../../model/store.ts';
import { connectStore } from '../../store/connect.ts';
import { readOutcomes } from '../../queries/comparison/cells.ts';
import { readSpans } from '../../queries/rollups/spans.ts';
import { eventually } from './basics.ts';

/** The store, as the rollups would find it this much later. */
export const withClockAhead = (store: Store, minutes: number): Store => ({
  ...store,
  rows: (sql, ...rest) => store.rows(sql.replace(/ AS now$/, ` + ${minutes * 60_000} AS now`), ...rest),
});

/** Waits until the dashboard's rollups and the verdict's have exactly this many visitors' connections. */
export async function expectRollups(stack, count: number, deadlineMs = 120_000) {
  const store = connectStore(stack.config, process.env, 'admin');
  const sum = (view: string) => `(SELECT sum(connections) FROM ${view} WHERE source = 'visitor')`;
  const experiment = stack.config.experiment.name;
  await eventually(async () => {
    const [row] = await store.rows<object>(
      `SELECT ${sum('handshakes_hourly')} AS hourly, ${sum('handshakes_daily')} AS daily`,
    );
    const cells = await readOutcomes(
      store,
      experiment,
      { stored: await readSpans(store, experiment), live: [] },
      true,
      {},
    );
    const verdict = cells.reduce((total, { connections }) => total + connections, 0);
    assert.deepEqual({ ...row, verdict }, { hourly: count, daily: count, verdict: count });
  }, deadlineMs).finally(store.close);
}
