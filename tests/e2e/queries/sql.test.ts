import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { after, test } from 'node:test';
import { eventually } from '../../support/basics.ts';
import { firstflight, launcher } from '../../support/cli.ts';
import { connectionRow, startStore } from '../../support/store.ts';

const { admin, config, dir, stop } = await startStore();
after(stop);
await admin.insert('connections_in', [connectionRow({ user_agent: '=1+1', sni: 'a\x1b[2Jb', cert_key: null })]);

const sql = (args: string[], input?: string) => firstflight(['sql', ...args, '--config', config.file], { input });
const start = (...args: string[]) => spawn(launcher, ['sql', ...args, '--config', config.file]);

test('takes an argument, stdin or a file as Windows saves it', async () => {
  const file = join(dir, 'question.sql');
  writeFileSync(
    file,
    Buffer.from('\uFEFF-- how many?\r\nSELECT count() + {more:UInt8} AS n\r\nFROM handshakes;\r\n', 'utf16le'),
  );
  const results = await Promise.all([
    sql(['SELECT count() + 2 AS n FROM handshakes', '--json']),
    sql(['--json'], 'SELECT count() + 2 AS n FROM handshakes; -- the end'),
    sql([file, '--json', '--param', 'more=2']),
  ]);
  for (const { stdout, stderr } of results) assert.deepEqual(JSON.parse(stdout || 'null'), [{ n: 3 }], stderr);
});

test("clients' text stays text in the table and in CSV", async () => {
  const [table, csv, raw] = await Promise.all([
    sql(['SELECT sni, cert_key, 18446744073709551615 AS big FROM handshakes']),
    sql(['SELECT user_agent, -1 FROM handshakes FORMAT CSV']),
    sql(['SELECT user_agent, -1 FROM handshakes', '--format', 'CSV', '--raw']),
  ]);
  assert.equal(table.stdout.split('\n')[2], 'a\\x1b[2Jb  NULL      18446744073709551615');
  assert.deepEqual([csv.stdout, raw.stdout], [`"'=1+1",-1\n`, `"=1+1",-1\n`]);
});

test('is read-only, keeps to the public views, and fails on half a result', async () => {
  const [write, secret, typo, cut] = await Promise.all([
    sql(['TRUNCATE TABLE connections']),
    sql(['SELECT * FROM client_hash_key']),
    sql(['SELECT arn FROM handshakes']),
    sql(['SELECT throwIf(number = 3000000) FROM numbers(4000000)', '--format', 'TSV']),
  ]);
  assert.deepEqual([write.code, secret.code, typo.code, cut.code], [2, 2, 2, 1]);
  assert.match(typo.stderr, /arn/);
  assert.match(cut.stderr, /the result is incomplete: .*throwIf/);
  assert.doesNotMatch(cut.stdout, /exception/i);
  assert.deepEqual(await admin.rows('SELECT count() AS n FROM connections'), [{ n: 1 }]);
});

test('streams ten million rows, 400 MB, without holding them', async () => {
  const child = start("SELECT repeat('x', 39) FROM numbers(10000000)", '--format', 'TSV');
  const closed = once(child, 'close');
  let [bytes, peakKb] = [0, 0];
  for await (const chunk of child.stdout) {
    bytes += chunk.length;
    if (bytes > 39e7 && peakKb === 0)
      peakKb = Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${child.pid}/status`, 'utf8'))[1]);
  }
  assert.deepEqual([(await closed)[0], bytes], [0, 4e8]);
  assert.ok(peakKb > 20_000 && peakKb < 300_000, `its peak was ${peakKb} kB`);
});

test('Ctrl-C cancels the statement on the server', async () => {
  const running = () => admin.rows("SELECT 1 FROM system.processes WHERE query LIKE 'SELECT sum(sleepEachRow%'");
  const child = start('SELECT sum(sleepEachRow(0.1)) FROM numbers(6000) SETTINGS max_block_size = 1');
  const closed = once(child, 'close');
  await eventually(async () => assert.equal((await running()).length, 1));
  child.kill('SIGINT');
  assert.equal((await closed)[0], 130);
  await eventually(async () => assert.equal((await running()).length, 0));
});

test('starts the embedded store when nothing is running, and writes Parquet', async () => {
  const own = await startStore();
  await own.admin.insert('connections_in', [connectionRow({ user_agent: '=1+1' })]).finally(() => own.stop());
  const args = ['SELECT user_agent FROM handshakes', '--format', 'Parquet', '--config', own.config.file];
  const { stdout, stderr } = await firstflight(['sql', ...args]);
  assert.match(stdout, /^PAR1[^]*=1\+1[^]*PAR1$/, stderr);
});
