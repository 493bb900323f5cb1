import assert from 'node:assert/strict';
import { join } from 'node:path';
import { test } from 'node:test';
import { spawnChild, stopChild } from '../../../infra/process/child.ts';
import { tryLock } from '../../../infra/process/lock.ts';
import { startStore } from '../../support/store.ts';

test("a process that was started beside the store does not keep the store's lock after it", async (t) => {
  const store = await startStore();
  const file = join(store.config.data_dir, 'store-server.lock');
  const other = spawnChild('sleep', ['600']);
  t.after(() => stopChild(other));
  const whileRunning = await tryLock(file);
  await store.stop();
  const afterwards = await tryLock(file, 20_000);
  afterwards?.release();
  assert.deepEqual([Boolean(whileRunning), Boolean(afterwards)], [false, true]);
});
