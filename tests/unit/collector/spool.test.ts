import assert from 'node:assert/strict';
import { mkdirSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { deleteShipped, enforceLimit, listSpool } from '../../../collector/spool/files.ts';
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

test('without a queue, a log is through once its collector has sent all that it had read when the end was seen', async () => {
  let progress;
  const receipts = receiptsFrom(async () => progress ?? Promise.reject(new Error('down')));
  const at = (startedMs: number, readLines: number, sentLines: number) => {
    progress = { startedMs, readLines, sentLines };
    return receipts({ id: 'a', time_ms: 1000 });
  };
  assert.equal(await receipts({ id: 'a', time_ms: 1000 }), 'awaited');
  assert.deepEqual([await at(5, 50, 30), await at(5, 70, 49), await at(5, 90, 50)], ['awaited', 'awaited', 'given']);
  // The next process may have sent as many lines of other logs.
  assert.deepEqual([await at(5, 50, 30), await at(2000, 60, 60)], ['awaited', 'void']);
});
