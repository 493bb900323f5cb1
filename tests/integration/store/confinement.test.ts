// Every file and key here is made by the test.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, globSync, mkdirSync, readFileSync, readlinkSync, symlinkSync, writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { after, test } from 'node:test';
import { packagePath } from '../../../infra/files.ts';
import { answers } from '../../../infra/host/supervisor.ts';
import { run, spawnChild, stopChild } from '../../../infra/process/child.ts';
import { clickhouse } from '../../../infra/tools/catalog.ts';
import { python } from '../../../infra/tools/edge.ts';
import { embeddedPassword } from '../../../store/login.ts';
import { eventually, scratchDir } from '../../support/basics.ts';
import { labCertificates } from '../../support/certs.ts';
import { firstflight } from '../../support/cli.ts';
import { writeConfig } from '../../support/config.ts';
import { startStore } from '../../support/store.ts';
import { toolbox } from '../../support/tools.ts';

const { admin, reader, config, dir, stop } = await startStore();
after(stop);
const refusal = /the embedded store reads no files/;

const processOf = (dataDir: string) =>
  globSync('/proc/[0-9]*').find((process) => {
    try {
      return readFileSync(`${process}/cmdline`, 'utf8').endsWith(`${dataDir}/store\0`);
    } catch {
      return false;
    }
  });

test("SQL reads no key, secret or log, and nothing in the store's own folder", async () => {
  await labCertificates(dir);
  mkdirSync(join(config.data_dir, 'spool'));
  writeFileSync(join(config.data_dir, 'spool/edge.jsonl'), '{"address":"192.0.2.1"}\n');
  const files = [
    '../rsa/privkey.pem',
    'secrets/store-admin',
    'spool/edge.jsonl',
    'store/users.xml',
    'store/data/metadata/firstflight/network_labels.sql',
    globSync('store/data/data/firstflight/client_hash_key/all_*/data.bin', { cwd: config.data_dir })[0],
  ];
  for (const path of files.map((file) => join(config.data_dir, file))) {
    assert.ok(readFileSync(path).length > 0);
    for (const store of [reader, admin]) {
      await assert.rejects(store.rows('SELECT file({path:String})', { path }), refusal);
      await assert.rejects(store.rows("SELECT file(materialize({path:String}), '')", { path }), refusal);
    }
    await assert.rejects(admin.rows('SELECT * FROM file({path:String}, RawBLOB)', { path }), refusal);
    for (const [format, settings] of [
      ['Template', { format_template_resultset: path }],
      ['Template', { format_template_row: path }],
      ['Protobuf', { format_schema: `${path}:Message` }],
      ['Protobuf', { output_format_schema: `${path}.proto` }],
    ] as const)
      await assert.rejects(reader.stream('SELECT 1 AS a', format, {}, { settings }), refusal);
  }
});

test("each of the engine's threads is under Landlock, and its log has no complaint of that", async () => {
  await admin.rows('SELECT sum(number) FROM numbers_mt(1000000)');
  assert.doesNotMatch(readFileSync(join(config.data_dir, 'logs/store.log'), 'utf8'), /Permission denied/);
  const pid = processOf(config.data_dir);
  const threads = globSync(`${pid}/task/*/status`).map((file) => readFileSync(file, 'utf8'));
  const engines = threads.filter((status) => /^Name:\s+(HTTPHandler|ThreadPool|QueryP)/.test(status));
  assert.ok(engines.length > 0);
  // The flag is set along with the rules, and inherited as they are.
  for (const status of engines) assert.match(status, /NoNewPrivs:\s+1/);
});

test('the engine may write no core dump', () => {
  assert.match(readFileSync(`${processOf(config.data_dir)}/limits`, 'utf8'), /^Max core file size +0 +0 /m);
});

/** A migrated store's engine, as a child of the test. */
async function startOwnEngine(t) {
  const own = await startStore();
  await own.stop();
  const folder = join(own.config.data_dir, 'store');
  const child = spawnChild(
    process.execPath,
    [packagePath('store/embedded/main.ts'), await toolbox.ensure(clickhouse), folder],
    { env: { TZ: 'UTC' } },
  );
  t.after(() => stopChild(child));
  const ended = Promise.all([once(child, 'close'), text(child.stdout), text(child.stderr)]);
  await eventually(async () => assert.ok(await answers(`${own.url}/ping`)));
  return { ...own, folder, stop: () => (child.stdin.end(), ended) };
}

test('the engine stops with status 0 and without a word, and gives up its folder', async (t) => {
  const { folder, stop } = await startOwnEngine(t);
  assert.ok(existsSync(join(folder, 'data/status')));
  assert.deepEqual(await stop(), [[0, null], '', '']);
  assert.equal(existsSync(join(folder, 'data/status')), false);
});

test('a statement that is still arriving as the engine stops gets no file', async (t) => {
  const { url, folder, config, stop } = await startOwnEngine(t);
  const login = `user=reader&password=${embeddedPassword(config, 'reader').reveal()}`;
  const sql = `SELECT file('${folder}/users.xml')`;
  const socket = connect(Number(new URL(url).port), '127.0.0.1').on('error', () => {});
  socket.write(`POST /?${login} HTTP/1.1\r\nContent-Length: ${sql.length}\r\nExpect: 100-continue\r\n\r\n`);
  assert.match(String(await once(socket, 'data')), /100 Continue/);
  let answer = '';
  socket.on('data', (chunk) => (answer += chunk));
  const engine = processOf(config.data_dir);
  const stopped = stop();
  await eventually(() => assert.ok(socket.destroyed || readlinkSync(`${engine}/cwd`) === folder));
  socket.write(sql);
  assert.deepEqual((await stopped)[0], [0, null]);
  assert.doesNotMatch(answer, /password_sha256_hex/);
});

test('an engine that cannot start leaves no process behind', async () => {
  const folder = scratchDir();
  writeFileSync(join(folder, 'server.xml'), '<clickhouse>');
  const main = packagePath('store/embedded/main.ts');
  const child = spawn(process.execPath, [main, await toolbox.ensure(clickhouse), folder], { detached: true });
  child.stdout.resume();
  child.stderr.resume();
  // Its output closes only once every process that shares it has ended.
  const closed = once(child, 'close', { signal: AbortSignal.timeout(60_000) });
  await closed.catch((error) => (process.kill(-child.pid, 'SIGKILL'), Promise.reject(error)));
  assert.equal(child.exitCode, 1);
});

test('Landlock alone keeps a process to its folder, through links and /proc too', async () => {
  const root = scratchDir();
  const folder = join(root, 'store');
  mkdirSync(folder);
  for (const file of ['key.pem', 'store/own']) writeFileSync(join(root, file), 'made up');
  symlinkSync(join(root, 'key.pem'), join(folder, 'link'));
  const script = `
    import { readFileSync } from 'node:fs';
    import { keepToFolder } from '${packagePath('store/embedded/confine.ts')}';
    const [folder, ...paths] = process.argv.slice(1);
    keepToFolder(folder);
    for (const path of paths) try { console.log(readFileSync(path, 'utf8')); } catch ({ code }) { console.log(code); }`;
  const outside = [
    `${root}/key.pem`,
    `${folder}/link`,
    `/proc/self/root${root}/key.pem`,
    '/proc/self/environ',
    '/proc/self/net/tcp',
  ];
  const { stdout } = await run(process.execPath, [
    '--input-type=module',
    '-e',
    script,
    folder,
    `${folder}/own`,
    ...outside,
  ]);
  assert.deepEqual(stdout.trim().split('\n'), ['made up', ...outside.map(() => 'EACCES')]);
});

test('without Landlock, status warns, and SQL still reads no file, also after a restart', async (t) => {
  const cwd = scratchDir();
  writeConfig(cwd);
  const wrapper = [packagePath('tests/support/without-landlock.py'), packagePath('firstflight')];
  const up = spawnChild(await toolbox.ensure(python), [...wrapper, 'up', '--only', 'store'], { cwd, stdio: 'ignore' });
  t.after(() => stopChild(up));
  const healthy = (restarts: number) =>
    eventually(async () => {
      const status = JSON.parse((await firstflight(['status', '--json'], { cwd })).stdout);
      assert.deepEqual([status.healthy, status.processes[0].restarts], [true, restarts]);
      return status;
    });
  const { warnings, processes } = await healthy(0);
  assert.match(warnings.join(), /no Landlock/);
  process.kill(processes[0].pid, 'SIGKILL');
  await healthy(1);
  const { code, stderr } = await firstflight(['sql', `SELECT file('${cwd}/firstflight.yaml')`], { cwd });
  assert.equal(code, 2);
  assert.match(stderr, refusal);
});
