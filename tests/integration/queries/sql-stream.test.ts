import assert from 'node:assert/strict';
import { after, test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { failingLoudly } from '../../../queries/user-sql/errors.ts';
import { startStore } from '../../support/store.ts';

const { reader, stop } = await startStore();
after(stop);

test('a slow reader still learns why a result broke off', async () => {
  for (const rows of [700_000, 1_100_000, 3_000_000]) {
    const stream = await reader.stream(`SELECT throwIf(number = ${rows}) FROM numbers(4000000)`, 'TSV');
    const read = async () => {
      for await (const chunk of failingLoudly(stream)) await sleep(Math.min(20, chunk.length));
    };
    await assert.rejects(read, /the result is incomplete: .*throwIf/);
  }
});
