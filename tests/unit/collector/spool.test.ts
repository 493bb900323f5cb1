import assert from 'node:assert/strict';
import { appendFileSync, closeSync, cpSync, linkSync, mkdirSync, openSync, readdirSync, readFileSync } from 'node:fs';
import { rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { test } from 'node:test';
import { backlogSince, findShipped, listSpool, readyToClose, trimHeartbeats } from '../../../collector/spool/files.ts';
import { droppedRecords, reportLosses } from '../../../collector/spool/losses.ts';
import { acksFrom } from '../../../collector/spool/acks.ts';
import { describeWait, spoolPart } from '../../../collector/spool/part.ts';
import { UnforwardedLogs } from '../../../collector/spool/unforwarded.ts';
import { isInUseByFileLog } from '../../../collector/spool/upgrade.ts';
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
  return { layout, files: await listSpool([layout.spool]), left: () => readdirSync(layout.spool) };
}

/** A store that has every end that was ever written. */
const seeingAll: any = { rows: async (_, { ids }) => ids.map((id) => ({ id })) };
const allSent = acksFrom(async () => ({ instance: 'a', readLines: 9, sentLines: 9, failedLines: 0 }));

async function deleteShipped(files, acks = allSent, store = seeingAll) {
  for (const { remove } of await findShipped(files, 'edge-1', store, acks)) await remove();
}

test('a log that is gone is not brought back, and a damaged one does not keep the others', async () => {
  const { files, left } = await spool();
  rmSync(files[0].path);
  rmSync(files[1].path);
  mkdirSync(files[1].path);
  appendFileSync(files[2].path, '{"event":"log_end","id":"torn}}\n');
  await deleteShipped(files);
  await deleteShipped(files);
  assert.deepEqual(left(), ['edge-2.jsonl']);
});

test('a log stays while the store lacks its end, and if a record was written behind that', async () => {
  const { files, left } = await spool();
  await deleteShipped(files);
  await deleteShipped(files, allSent, { rows: async () => [] });
  const shipped = await findShipped(files, 'edge-1', seeingAll, allSent);
  appendFileSync(files[2].path, '{"address":""}\n');
  for (const { remove } of shipped) await remove();
  assert.deepEqual(left(), ['edge-3.jsonl']);
});

test('a link among the logs is left alone', async () => {
  const { layout } = await spool();
  writeFileSync(join(layout.root, 'other'), '');
  symlinkSync(join(layout.root, 'other'), join(layout.spool, 'edge-5.jsonl'));
  linkSync(join(layout.root, 'other'), join(layout.spool, 'edge-6.jsonl'));
  assert.equal((await listSpool([layout.spool])).length, 4);
});

test('a log is closed when it is large or due, but an outage does not leave one for each minute', () => {
  const log = (name: string, bytes: number, rotatedMs?: number) => ({ path: `/${name}.jsonl`, bytes, rotatedMs });
  const closed = (isDue: boolean, bytes: number) =>
    readyToClose([log('edge-pa-7', 9, 7), log('edge-pa', bytes), log('edge-pb', 9)], 1e9, isDue).map(
      ({ path }) => path,
    );
  assert.deepEqual(
    [closed(false, 5e6), closed(false, 64e6), closed(true, 9), closed(true, 5e6)],
    [[], ['/edge-pa.jsonl'], ['/edge-pb.jsonl'], ['/edge-pa.jsonl', '/edge-pb.jsonl']],
  );
});

test('past the limit the oldest heartbeats make way, and no record or count of losses does', async () => {
  const { layout, left } = await spool();
  for (const name of ['events-losses-5', 'events-6', 'events-7'])
    writeFileSync(join(layout.spool, `${name}.jsonl`), 'x'.repeat(100));
  await trimHeartbeats(await listSpool([layout.spool]), 350);
  assert.deepEqual(left().slice(4), ['events-7.jsonl', 'events-losses-5.jsonl']);
  await trimHeartbeats(await listSpool([layout.spool]), 0);
  assert.deepEqual(left().slice(4), ['events-losses-5.jsonl']);
});

test('dropped records are counted once, wherever `up` was killed while it reported them', async () => {
  const { layout, left } = await spool();
  const dir = scratchDir();
  const total = () => droppedRecords(layout, dir);
  /** Reports, and takes the log away as a delivery does. */
  function deliver() {
    reportLosses(layout, dir, 'edge-1');
    const log = join(
      layout.spool,
      left().find((name) => /^events-losses-\d+\.jsonl$/.test(name)),
    );
    const events = readFileSync(log, 'utf8').trim().split('\n');
    rmSync(log);
    return events.map((line) => JSON.parse(line));
  }
  writeFileSync(join(layout.spool, 'events-losses-1.jsonl.0a0a0a0a.tmp'), '');
  writeFileSync(join(dir, 'dropped-pa-log_limit-30'), '');
  assert.equal(total(), 30);
  const [first] = deliver();
  assert.deepEqual([first.payload, total(), readdirSync(dir)], [{ cause: 'log_limit', records_at_most: 30 }, 30, []]);

  // As if it had been killed before it removed the count. Envoy has dropped more since.
  writeFileSync(join(dir, `taken-${first.id}-log_limit-30`), '');
  writeFileSync(join(dir, 'dropped-pa-disk_error-4'), '');
  assert.equal(total(), 34);
  assert.deepEqual([deliver().map(({ id }) => id), total()], [[first.id], 34]);
  assert.deepEqual([deliver()[0].payload, total()], [{ cause: 'disk_error', records_at_most: 4 }, 34]);
});

test("Envoy's own file log stays open until its writer has ended, and a team's until a successor runs", () => {
  const data_dir = scratchDir();
  const home = { file: join(data_dir, 'firstflight.yaml'), data_dir, edge: { envoy_config: 'envoy.yaml' } };
  const [own, teams] = ['spool', 'firstflight-envoy/records'].map((dir) => join(data_dir, dir, 'edge.jsonl'));
  const inUse = () => [own, teams].map((path) => isInUseByFileLog(home, { path } as any));
  mkdirSync(dirname(own));
  const descriptor = openSync(own, 'a');
  cpSync(own, teams);
  assert.deepEqual(inUse(), [true, true]);
  closeSync(descriptor);
  assert.deepEqual(inUse(), [false, true]);
  cpSync(own, join(data_dir, 'firstflight-envoy/envoys/pa.sock'));
  assert.deepEqual(inUse(), [false, false]);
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
  const isOpen = async () => (await listSpool([layout.spool])).map(({ rotatedMs }) => rotatedMs === undefined);

  const stack = await start();
  writeFileSync(join(layout.spool, 'edge-pa.jsonl'), '{"address":""}\n');
  await stack.reload(configWith('2GB'));
  await stack.handOver();
  assert.deepEqual(await isOpen(), [true]);
  await (await start()).stop();
  assert.deepEqual(await isOpen(), [false]);
});

test('a log stays until its collector has sent all that it had read when the end was seen', async () => {
  const { files, left } = await spool();
  let progress;
  const acks = acksFrom(async () => progress ?? Promise.reject(new Error('down')));
  async function leftAfter(instance: string, readLines: number, sentLines: number) {
    progress = instance ? { instance, readLines, sentLines } : undefined;
    await deleteShipped(files, acks);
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

test('a collector that has given up on any line confirms no log', async () => {
  const { files, left } = await spool();
  const acks = acksFrom(async () => ({ instance: 'a', readLines: 9, sentLines: 9, failedLines: 1 }));
  await deleteShipped(files, acks);
  await deleteShipped(files, acks);
  assert.equal(left().length, 4);
});

test('logs are a backlog once more than a batch of them has waited for a minute', () => {
  const log = (rotatedMs: number, bytes: number): any => ({ rotatedMs, bytes });
  const since = (...files) => backlogSince(files, 100_000);
  assert.deepEqual(
    [since(log(1000, 9e6), log(2000, 9e6)), since(log(1000, 9e6), log(50_000, 64e6)), since()],
    [1000, undefined, undefined],
  );
});

test('logs wait for the second backend up to half of the limit, and those that do not are counted', () => {
  const log = (name: string, bytes: number) => ({ path: `/edge/spool/${name}-1.jsonl`, bytes, rotatedMs: 1 });
  const unforwarded = new UnforwardedLogs(4e6);
  assert.ok(unforwarded.mayWait([log('edge', 1.9e6)]));
  assert.ok(!unforwarded.mayWait([log('edge', 1.9e6), log('edge-p1', 1e5)]));
  unforwarded.add(log('events', 1e6));
  assert.deepEqual(unforwarded.warnings(), []);
  for (const file of [log('edge', 1.9e6), log('edge-p1', 1e5)]) unforwarded.add(file);
  assert.match(unforwarded.warnings()[0], /may lack records from 2 log\(s\), 2\.0 MB in all/);
});
