import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { packagePath } from '../../../infra/files.ts';
import { run } from '../../../infra/process/child.ts';
import { tryLock } from '../../../infra/process/lock.ts';
import { supervise } from '../../../infra/host/supervisor.ts';
import { eventually, isAlive, scratchDir } from '../../support/basics.ts';

function shellSpec(script: string, extra = {}) {
  const cwd = scratchDir();
  const ready = async () => existsSync(join(cwd, 'ready'));
  return { name: 'worker', command: 'sh', args: ['-c', script], cwd, logFile: join(cwd, 'log'), ready, ...extra };
}

test('a process that dies is restarted, and its output kept', async () => {
  const spec = shellSpec('echo started; touch ready; exec sleep 600');
  const worker = await supervise(spec);
  const first = worker.status().pid;
  process.kill(first, 'SIGKILL');
  await eventually(() => {
    assert.deepEqual([worker.status().state, worker.status().restarts], ['running', 1]);
    assert.equal(readFileSync(spec.logFile, 'utf8'), 'started\nstarted\n');
  });
  const second = worker.status().pid;
  assert.notEqual(second, first);
  await worker.stop();
  assert.equal(isAlive(second), false);
  assert.equal(worker.status().state, 'stopped');
});

test('a failed start quotes the last output, also when the exit status is 0', async () => {
  await assert.rejects(
    supervise(shellSpec('echo no such table >&2')),
    /worker did not start.*status 0\nno such table/s,
  );
  await assert.rejects(supervise(shellSpec('', { command: '/no/such/program' })), /could not run.*ENOENT/);
});

test('a process that ignores SIGTERM is killed with its children', async () => {
  const spec = shellSpec(`trap '' TERM; sleep 600 & echo $! >pid; touch ready; wait`, { stopTimeoutMs: 200 });
  await (await supervise(spec)).stop();
  await eventually(() => assert.equal(isAlive(Number(readFileSync(join(spec.cwd, 'pid'), 'utf8'))), false));
});

test('no child outlives a parent that is killed outright', async () => {
  const dir = scratchDir();
  writeFileSync(
    join(dir, 'parent.mjs'),
    `import { spawnChild } from ${JSON.stringify(packagePath('infra/process/child.ts'))};
     spawnChild('sh', ['-c', "trap '' TERM; sleep 600 & echo $$ $! >pids; wait"]);`,
  );
  const parent = spawn(process.execPath, ['parent.mjs'], { cwd: dir });
  const pids = await eventually(() =>
    /^(\d+) (\d+)\n/
      .exec(readFileSync(join(dir, 'pids'), 'utf8'))
      .slice(1)
      .map(Number),
  );
  assert.deepEqual(pids.map(isAlive), [true, true]);
  parent.kill('SIGKILL');
  await eventually(() => assert.deepEqual(pids.map(isAlive), [false, false]));
});

test('nor does a child whose parent is killed in the instant of starting it', async () => {
  const dir = scratchDir();
  writeFileSync(
    join(dir, 'parent.mjs'),
    `import processes from 'node:child_process';
     import { writeFileSync } from 'node:fs';
     import { syncBuiltinESMExports } from 'node:module';
     import { spawnChild } from ${JSON.stringify(packagePath('infra/process/child.ts'))};
     const { spawn } = processes;
     processes.spawn = (command, ...rest) => {
       const child = spawn(command, ...rest);
       if (command !== 'sleep') return child;
       writeFileSync('pid', String(child.pid));
       process.kill(process.pid, 'SIGKILL');
     };
     syncBuiltinESMExports();
     spawnChild('sleep', ['90']);`,
  );
  assert.deepEqual(await once(spawn(process.execPath, ['parent.mjs'], { cwd: dir }), 'exit'), [null, 'SIGKILL']);
  const pid = Number(readFileSync(join(dir, 'pid'), 'utf8'));
  await eventually(() => assert.equal(isAlive(pid), false));
});

test('a command has a deadline', async () => {
  await assert.rejects(run('sleep', ['600'], { timeoutMs: 100 }), /did not finish within 0.1 s/);
});

test('a lock has one holder', async () => {
  const path = join(scratchDir(), 'lock');
  const lock = await tryLock(path);
  assert.equal(await tryLock(path), undefined);
  lock.release();
  (await tryLock(path)).release();
});
