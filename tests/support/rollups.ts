import assert from 'node:assert/strict';
import { connectStore } from '../../app/store/connect.ts';
import { eventually } from './basics.ts';

/** Waits until the dashboard's rollups and the verdict's have exactly this many visitors' connections. */
export async function expectRollups(stack, count: number, deadlineMs = 120_000) {
  const store = connectStore(stack.config, process.env, 'admin');
  const sum = (view: string) => `(SELECT sum(connections) FROM ${view} WHERE source = 'visitor')`;
  const verdict =
    "(SELECT sum(cell.connections) FROM verdict_outcomes FINAL ARRAY JOIN cells AS cell WHERE dimension = 'overall')";
  await eventually(async () => {
    const rows = await store.rows(
      `SELECT ${sum('handshakes_hourly')} AS hourly, ${sum('handshakes_daily')} AS daily, ${verdict} AS verdict`,
    );
    assert.deepEqual(rows, [{ hourly: count, daily: count, verdict: count }]);
  }, deadlineMs).finally(store.close);
}
