// A busy machine can only make a link slower, so times have lower bounds here. tests/benchmarks/link.ts has the upper ones.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { chmodSync, copyFileSync, existsSync, readdirSync, readFileSync, readlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { describe, test, type TestContext } from 'node:test';
import { linkObstacle, openLink, tryOpenLink } from '../../../probes/link/open.ts';
import { packagePath } from '../../../infra/files.ts';
import { run } from '../../../infra/process/child.ts';
import { debianTool } from '../../../infra/tools/debian.ts';
import { linkTool } from '../../../infra/tools/links.ts';
import { Toolbox } from '../../../infra/tools/toolbox.ts';
import { cargoCommand } from '../../../infra/tools/toolchains.ts';
import { Link } from '../../../probes/link/link.ts';
import { type NetworkProfile, networkProfiles } from '../../../probes/link/profiles.ts';
import { eventually, scratchDir } from '../../support/basics.ts';
import { exchange, runOn, serveTcp } from '../../support/link.ts';
import { toolbox } from '../../support/tools.ts';

const program = await toolbox.ensure(linkTool);
const isRoot = process.getuid?.() === 0;
const echo = await serveTcp((socket) => socket.pipe(socket));
const digestOf = (bytes: number) => createHash('sha256').update(Buffer.alloc(bytes, 'firstflight')).digest('hex');

function script(dir: string, text: string): string {
  writeFileSync(join(dir, 'script'), `#!/bin/sh\n${text}\n`, { mode: 0o755 });
  return join(dir, 'script');
}

/** The link program as a user without rights runs it. Node may lie where that user cannot read: clients are Bash. */
async function asOrdinaryUser() {
  if (!isRoot) return { program, uid: process.getuid?.() };
  const dir = scratchDir();
  chmodSync(dir, 0o755);
  copyFileSync(program, join(dir, 'link'));
  const setpriv = `${await toolbox.ensure(debianTool('setpriv', ['util-linux']))} --reuid 65534 --regid 65534`;
  return { program: script(dir, `exec ${setpriv} --clear-groups ${dir}/link "$@"`), uid: 65534 };
}

const users = { 'this user': { program, uid: process.getuid?.() }, 'an ordinary user': await asOrdinaryUser() };

async function open(t: TestContext, settings: Omit<NetworkProfile, 'name'>, path = program) {
  const link = await Link.open(path, { name: 'test', ...settings }, 1);
  t.after(() => link.close());
  return link;
}

function isRunning(pid: number): boolean {
  return existsSync(`/proc/${pid}`) && !/^State:\s*Z/m.test(readFileSync(`/proc/${pid}/status`, 'utf8'));
}

for (const [who, user] of Object.entries(users)) {
  describe(`as ${who}`, () => {
    test('TCP itself crosses the link, at its rate, and the host is left as it was', async (t) => {
      const host = () => ['route', 'ipv6_route', 'fib_trie'].map((file) => readFileSync(`/proc/net/${file}`, 'utf8'));
      const before = host();
      const link = await open(t, { rttMs: 100, downKbps: 1000, upKbps: 8000 }, user.program);
      assert.equal(link.unprivileged, user.uid !== 0);
      const { host: ip, port } = await link.forward(await serveTcp((s) => s.end(Buffer.alloc(50_000, 'firstflight'))));
      const client = `id -u; date +%s%3N; exec 3<>/dev/tcp/${ip}/${port}; date +%s%3N; sha256sum <&3; date +%s%3N`;
      const { command, args } = link.far.wrap('/bin/bash', ['-c', client]);
      const [uid, started, connected, digest, ended] = (await run(command, args, { cwd: '/' })).stdout.split('\n');
      assert.deepEqual([Number(uid), digest], [user.uid, `${digestOf(50_000)}  -`]);
      assert.ok(Number(connected) - Number(started) >= 100);
      assert.ok(Number(ended) - Number(started) >= 100 + 100 + 400);
      const { down } = await link.stats();
      assert.ok(down.bytes > 50_000 && down.bytes / down.packets <= 1500, JSON.stringify(down));
      assert.deepEqual(host(), before);
    });

    test('closing ends what runs inside', async (t) => {
      const link = await open(t, { rttMs: 1 }, user.program);
      const { command, args } = link.far.wrap('/bin/sh', ['-c', 'echo; exec sleep 600']);
      const child = spawn(command, args, { cwd: '/' });
      const exited = once(child, 'exit');
      await Promise.race([once(child.stdout, 'data'), exited]);
      await link.close();
      assert.deepEqual(await exited, [null, 'SIGKILL']);
      assert.equal(link.alive, false);
      await assert.rejects(run(command, args), /the link is closed/);
      await assert.rejects(link.stats(), /has ended/);
    });
  });
}

test('a link that fell behind says so, once', async (t) => {
  const link = await open(t, { rttMs: 50, downKbps: 100 });
  const said: string[] = [];
  link.watch((message) => said.push(message));
  const pid = Number(link.far.wrap('true').args[1]?.split(':')[0]);
  // At this rate the reply queues for a second, so the link holds packets while it stands still.
  const server = await serveTcp((socket) => {
    socket.resume().end(Buffer.alloc(12_000));
    setTimeout(() => {
      process.kill(pid, 'SIGSTOP');
      setTimeout(() => process.kill(pid, 'SIGCONT'), 800);
    }, 100);
  });
  await runOn(link.far, exchange, { to: await link.forward(server), bytes: 1 });
  await link.close();
  await link.close();
  assert.equal(said.length, 1);
  assert.match(said.join(), /too busy to emulate test exactly: round trips took [\d.]+ ms too long/);
});

test("the relay's source address gives the RTT that the client met", async (t) => {
  const link = await open(t, { rttMs: 150 });
  let peer = '';
  const server = await serveTcp((socket) => ((peer = socket.remoteAddress ?? ''), socket.resume().end()));
  const { connectMs, totalMs } = await runOn(link.far, exchange, { to: await link.forward(server), bytes: 0 });
  const rttMs = (Buffer.from(peer.split('.').map(Number)).readUInt32BE() - 0x7fc0_0000) / 1000;
  assert.ok(rttMs >= 149.9 && rttMs <= connectMs + totalMs, `${peer} gives ${rttMs} ms`);
});

test('data survives loss, jitter and a small queue, and each drop is counted', async (t) => {
  const link = await open(t, { rttMs: 4, jitterMs: 2, lossPercent: 2, downKbps: 20_000, queueBytes: 6000 });
  const result = await runOn(link.far, exchange, { to: await link.forward(echo), bytes: 400_000 });
  assert.equal(result.sha256, digestOf(400_000));
  const { up, down } = await link.stats();
  assert.ok(up.lost > 0 && down.lost > 0 && down.overflowed > 0, JSON.stringify({ up, down }));
  assert.equal(up.overflowed, 0);
});

test("a server's reset reaches the client as a reset", async (t) => {
  const link = await open(t, { rttMs: 10 });
  const server = await serveTcp((socket) => socket.once('data', () => socket.resetAndDestroy()));
  const result = await runOn(link.far, exchange, { to: await link.forward(server), bytes: 10 });
  assert.equal(result.error, 'ECONNRESET');
});

test('forwards keep the port, take names, and are all that the far side reaches', async (t) => {
  const link = await open(t, { rttMs: 1 });
  const [first, again] = await Promise.all([link.forward(echo), link.forward({ ...echo, host: '0.0.0.0' })]);
  assert.deepEqual([first, again], [{ host: '198.19.0.1', port: echo.port }, first]);
  const named = await link.forward({ ...echo, host: 'localhost' });
  assert.equal((await runOn(link.far, exchange, { to: named, bytes: 5 })).bytes, 5);
  assert.equal((await runOn(link.far, exchange, { to: echo, bytes: 5 })).error, 'ECONNREFUSED');
  await assert.rejects(link.forward({ ...echo, host: '::1' }), /cannot reach ::1/);
});

test('a redirect leads a forwarded address to another server, and back', async (t) => {
  const link = await open(t, { rttMs: 1 });
  const terse = await serveTcp((socket) => socket.resume().end('x'));
  const to = await link.forward(echo);
  const answers = [];
  for (const server of [terse, echo]) {
    await link.redirect(echo, server);
    answers.push((await runOn(link.far, exchange, { to, bytes: 5 })).bytes);
  }
  assert.deepEqual(answers, [1, 5]);
});

test("the relay sends with CUBIC whatever the host's default, or with the profile's choice", async (t) => {
  const ss = await toolbox.ensure(debianTool('ss', ['iproute2']));
  for (const { program } of Object.values(users)) {
    for (const tcp of [undefined, 'reno']) {
      const link = await open(t, { rttMs: 1, tcp }, program);
      await link.forward(echo);
      // Connections inherit it from the listener.
      const { command, args } = link.near.wrap(ss, ['--tcp', '--listening', '--info']);
      assert.match((await run(command, args)).stdout, new RegExp(`\\s${tcp ?? 'cubic'}\\s`));
    }
  }
  await assert.rejects(open(t, { rttMs: 1, tcp: 'nosuch' }), { exitCode: 2, message: /cannot send with nosuch/ });
});

test('a server on the near side is reached without a relay', async (t) => {
  const link = await open(t, { rttMs: 50 });
  const serve = `require('net').createServer((s) => s.end(s.remoteAddress)).listen(443, '0.0.0.0', () => console.log())`;
  const { command, args } = link.near.wrap(process.execPath, ['-e', serve]);
  await once(spawn(command, args).stdout, 'data');
  const result = await runOn(link.far, exchange, { to: { host: link.near.host, port: 443 }, bytes: 0 });
  assert.equal(result.sha256, createHash('sha256').update(link.far.host).digest('hex'));
  assert.ok(result.connectMs >= 50);
});

test('kill -9 leaves no process and no namespace', async () => {
  const owner = spawn(process.execPath, [
    '--input-type=module',
    '-e',
    `import { spawn } from 'node:child_process';
     import { Link } from ${JSON.stringify(packagePath('probes/link/link.ts'))};
     const link = await Link.open(${JSON.stringify(program)}, { name: 'test', rttMs: 1 });
     const { command, args } = link.far.wrap('/bin/sh', ['-c', 'setsid sleep 600 & echo $0 $$ $!; wait']);
     spawn(command, [...args, args[1].split(':')[0]], { stdio: 'inherit' });`,
  ]);
  const [line] = (await once(createInterface(owner.stdout), 'line')) as [string];
  const [holder = 0, shell = 0, daemon = 0] = line.split(' ').map(Number);
  assert.notEqual(readlinkSync(`/proc/${daemon}/ns/net`), readlinkSync('/proc/self/ns/net'));
  const held = readdirSync(`/proc/${holder}/fd`).map((fd) => readlinkSync(`/proc/${holder}/fd/${fd}`));
  assert.equal(held.filter((target) => target.startsWith('net:')).length, 2);
  assert.doesNotMatch(
    readFileSync('/proc/self/mountinfo', 'utf8'),
    new RegExp(readlinkSync(`/proc/${daemon}/ns/net`).slice(5, -1)),
  );
  owner.kill('SIGKILL');
  await eventually(() => assert.deepEqual([holder, shell, daemon].filter(isRunning), []));
});

test('where namespaces are forbidden, it says so and gives no link', async () => {
  // The limit holds only inside the user namespace made here.
  const unshare = await toolbox.ensure(debianTool('unshare', ['util-linux']));
  const forbid = 'echo 0 > /proc/sys/user/max_net_namespaces && exec "$@"';
  const FIRSTFLIGHT_LINK = script(scratchDir(), `exec ${unshare} -Ur /bin/sh -c '${forbid}' sh ${program} "$@"`);
  const confined = new Toolbox({ ...process.env, FIRSTFLIGHT_LINK }, () => {});
  const said: string[] = [];
  assert.equal(await tryOpenLink(confined, networkProfiles['3g'], (message) => said.push(message)), undefined);
  assert.match(said.join(), /^Measuring the real network, not 3g: .*making a network namespace.*user namespaces/);
  await assert.rejects(openLink(confined, networkProfiles.lte), { exitCode: 1 });
  assert.match((await linkObstacle(confined)) ?? '', /cannot emulate a network/);
  assert.equal(await linkObstacle(toolbox), undefined);
});

test("the link program's own tests pass", async () => {
  const { command, env } = await cargoCommand(toolbox);
  const options = { cwd: packagePath('probes/link'), env, timeoutMs: 600_000 };
  assert.match((await run(command, ['test', '--locked', '--quiet'], options)).stdout, /ok\. [1-9]\d* passed/);
});
