import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readFileSync } from 'node:fs';
import { basename } from 'node:path';
import { createInterface } from 'node:readline';
import { test } from 'node:test';
import { resolveDevice, slowPhone, tryThrottle } from '../../../probes/link/device.ts';
import { packagePath } from '../../../infra/files.ts';
import { findCpuCgroup } from '../../../probes/link/throttle.ts';
import { eventually } from '../../support/basics.ts';

// Spins until it has had 200 ms of CPU, and prints its share of the time that took.
const spin = `console.log(process.pid); process.stdin.once('data', () => {
  const [cpu, wall] = [process.cpuUsage(), performance.now()];
  const usedMs = () => Object.values(process.cpuUsage(cpu)).reduce((a, b) => a + b) / 1000;
  while (usedMs() < 200);
  console.log(usedMs() / (performance.now() - wall));
})`;

test('a process tree gets a quarter of a core, or else the user is told', async (t) => {
  const shell = spawn('/bin/sh', ['-c', '"$0" -e "$1"; true', process.execPath, spin]);
  t.after(() => shell.stdin.destroy());
  const lines = createInterface(shell.stdout);
  const [pid] = (await once(lines, 'line')) as [string];
  const said: string[] = [];
  const throttle = await tryThrottle(slowPhone, shell.pid!, (message) => said.push(message));
  if (!throttle)
    return assert.match(said.join(), /^Measuring at full speed, not as slow-phone: .*(EACCES|EROFS|cgroup)/);
  t.after(() => throttle.close());

  assert.ok(readFileSync(`/proc/${pid}/cgroup`, 'utf8').includes(basename(throttle.path)));
  shell.stdin.write('go');
  const [share] = (await once(lines, 'line')) as [string];
  assert.ok(Number(share) < 0.28, `it got ${share} of a core`);
  await throttle.close();
  assert.equal(existsSync(throttle.path), false);
});

test('kill -9 leaves no cgroup', async () => {
  const owner = spawn(process.execPath, [
    '--input-type=module',
    '-e',
    `import { spawn } from 'node:child_process';
     import { slowPhone, tryThrottle } from ${JSON.stringify(packagePath('probes/link/device.ts'))};
     const child = spawn('sleep', ['600']);
     const throttle = await tryThrottle(slowPhone, child.pid, console.log);
     if (throttle) console.log(throttle.path); else child.kill();`,
  ]);
  const [line] = (await once(createInterface(owner.stdout), 'line')) as [string];
  if (!line.startsWith('/')) return assert.match(line, /^Measuring at full speed/);
  assert.ok(existsSync(line));
  owner.kill('SIGKILL');
  await eventually(() => assert.equal(existsSync(line), false));
});

test('a browser without a process is not throttled', async () => {
  const said: string[] = [];
  assert.equal(await tryThrottle(slowPhone, 0, (message) => said.push(message)), undefined);
  assert.match(said.join(), /has no process/);
});

test('the CPU controller is found in both cgroup versions, and in a container', () => {
  const unified = '30 24 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw,nsdelegate';
  assert.deepEqual(findCpuCgroup('0::/user.slice/a.scope\n', unified), {
    version: 2,
    mountPoint: '/sys/fs/cgroup',
    path: '/sys/fs/cgroup/user.slice/a.scope',
  });
  const hybrid = `${unified}\n31 24 0:27 / /cg/cpuset rw - cgroup cgroup rw,cpuset\n32 24 0:28 /box /cg/cpu rw - cgroup cgroup rw,cpu,cpuacct`;
  assert.equal(findCpuCgroup('3:cpuset:/x\n2:cpu,cpuacct:/box/y\n0::/\n', hybrid)?.path, '/cg/cpu/y');
  assert.equal(findCpuCgroup('', ''), undefined);
});

test('device names', () => {
  assert.deepEqual(['real', 'slow-phone'].map(resolveDevice), [undefined, slowPhone]);
  assert.throws(() => resolveDevice('phone'), /the devices are real, slow-phone/);
});
