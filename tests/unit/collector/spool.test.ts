import assert from 'node:assert/strict';
import { mkdirSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { backlogSince, deleteShipped, enforceLimit, listSpool } from '../../../collector/spool/files.ts';
import { receiptsFrom } from '../../../collector/spool/receipts.ts';
import { describeWait, spoolPart } from '../../../collector/spool/part.ts';
import { Stack } from '../../../infra/host/stack.ts';
import { freePort } from '../../../infra/process/ports.ts';
import { parseConfig } from '../../../model/config/index.ts';
import { layoutOf } from '../../../model/layout.ts';
import { scratchDir } from '../../support/basics.ts';
import { writeConfig } from '../../support/config.ts';

/** Four rotated logs, with 1, 2, 3 and 4 records. */
async function spool() {
  const layout = layoutOf(scratchDir());
  mkdirSync(layout.spool);
  for (const n of [1, 2, 3, 4]) writeFileSync(join(layout.spool, `edge-${n}.jsonl`), '{"address":""}\n'.repeat(n));
  return { files: await listSpool(layout), left: () => readdirSync(layout.spool) };
}

test('a log that is shipped while the limit is enforced is no loss, and the others are still counted', async () => {
  const { files, left } = await spool();
  rmSync(files[1].path);
  assert.deepEqual(await Array.fromAsync(enforceLimit(files, files[3].bytes)), [1, 3]);
  assert.deepEqual(left(), ['edge-4.jsonl']);
});

test('an error at one log leaves the earlier ones counted', async () => {
  const { files } = await spool();
  rmSync(files[2].path);
  mkdirSync(files[2].path);
  const counted = [];
  await assert.rejects(async () => {
    for await (const records of enforceLimit(files, 0)) counted.push(records);
  }, /EISDIR/);
  assert.deepEqual(counted, [1, 2]);
});

test('a log that the limit took is not brought back by the search for shipped ones', async () => {
  const { files, left } = await spool();
  rmSync(files[0].path);
  await deleteShipped(files, 'edge-1', undefined);
  assert.deepEqual(left(), ['edge-2.jsonl', 'edge-3.jsonl', 'edge-4.jsonl']);
});

test('a log that waits blames the store only if the store does not answer', () => {
  assert.doesNotMatch(describeWait(90, undefined), /store/);
  assert.match(describeWait(90, 'refused'), /store cannot be asked.*refused/);
});

test('the log that Envoy has open is left alone at a reload and an upgrade, and closed at the end', async () => {
  const dir = scratchDir();
  const store = { url: `http://127.0.0.1:${await freePort()}`, user: 'nobody' };
  const configWith = (log_limit: string) =>
    parseConfig(writeConfig(dir, { store, collector: { log_limit } }), join(dir, 'firstflight.yaml'));
  const plan: any = {
    roles: ['edge', 'collector'],
    parts: [spoolPart],
    upstreams: [],
    beforeEdge: [],
    async install() {},
  };
  const start = () => Stack.start(configWith('1GB'), { env: {}, progress() {} } as any, plan, {});
  const layout = layoutOf(configWith('1GB').data_dir);
  const isOpen = async () => (await listSpool(layout)).map(({ rotatedMs }) => rotatedMs === undefined);

  const stack = await start();
  writeFileSync(layout.edgeLog, '{"address":""}\n');
  await stack.reload(configWith('2GB'));
  await stack.handOver();
  assert.deepEqual(await isOpen(), [true]);
  await (await start()).stop();
  assert.deepEqual(await isOpen(), [false]);
});

/** A store that has every end that was ever written. */
const seeingAll: any = { rows: async (_, { ids }) => ids.map((id) => ({ id })) };

test('without a queue, a log stays until its collector has sent all that it had read when the end was seen', async () => {
  const { files, left } = await spool();
  let progress;
  const receipts = receiptsFrom(async () => progress ?? Promise.reject(new Error('down')));
  async function leftAfter(instance: string, readLines: number, sentLines: number) {
    progress = instance ? { instance, readLines, sentLines } : undefined;
    await deleteShipped(files, 'edge-1', seeingAll, receipts);
    return left().length;
  }
  assert.deepEqual([await leftAfter('', 0, 0), await leftAfter('a', 9, 9), await leftAfter('a', 50, 30)], [4, 4, 4]);
  // The next process may have sent as many lines of other logs, so the logs are ended anew.
  assert.equal(await leftAfter('b', 60, 60), 4);
  assert.deepEqual(
    [await leftAfter('b', 70, 60), await leftAfter('b', 80, 69), await leftAfter('b', 90, 70)],
    [4, 4, 0],
  );
});

test('an end that was written without a queue does not delete its log once there is one', async () => {
  const { files, left } = await spool();
  const receipts = receiptsFrom(async () => ({ instance: 'a', readLines: 9, sentLines: 0 }));
  await deleteShipped(files, 'edge-1', seeingAll, receipts);
  await deleteShipped(files, 'edge-1', seeingAll);
  assert.equal(left().length, 4);
  await deleteShipped(files, 'edge-1', seeingAll);
  assert.deepEqual(left(), []);
});

test('logs are a backlog once more than a batch of them has waited for a minute', () => {
  const log = (rotatedMs: number, bytes: number): any => ({ rotatedMs, bytes });
  const since = (...files) => backlogSince(files, 100_000);
  assert.deepEqual(
    [since(log(1000, 9e6), log(2000, 9e6)), since(log(1000, 9e6), log(50_000, 64e6)), since()],
    [1000, undefined, undefined],
  );
});
