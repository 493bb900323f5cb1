// `rollout abort` when things are broken. No store runs here, and the clients are the witnesses.
import assert from 'node:assert/strict';
import { mkdirSync, readFileSync, renameSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { hostname, userInfo } from 'node:os';
import { join } from 'node:path';
import { after, test } from 'node:test';
import { eventually } from '../../support/basics.ts';
import { firstflight } from '../../support/cli.ts';
import { ecdsaVisitors, editConfig, freePort, startPlainSite } from '../../support/rollout.ts';
import { labFolder, runUp } from '../../support/stack.ts';
import { answering, runEnvoy, socketAt, teamFolder, tlsSocket } from '../../support/team-envoy.ts';

// The test site is part of `up`, and would freeze with it.
const origin = await startPlainSite();
after(origin.stop);

const startEdge = async () =>
  runUp(
    await labFolder({
      edge: { upstream: origin.url, drain_timeout: '1s' },
      experiment: { arms: { treatment: { percent: 100 } } },
    }),
    { only: 'edge' },
  );

test('with up frozen, abort takes effect, and up agrees when it thaws', async (t) => {
  const up = await startEdge();
  t.after(up.stop);
  assert.equal((await ecdsaVisitors(up, 5)).length, 5);
  const { pid } = await up.status();
  process.kill(pid, 'SIGSTOP');
  let change;
  try {
    const { code, stdout, stderr } = await up.cli(['rollout', 'abort', '--json']);
    assert.equal(code, 0, stderr);
    assert.deepEqual(await ecdsaVisitors(up, 5), []);
    change = JSON.parse(stdout);
  } finally {
    process.kill(pid, 'SIGCONT');
  }
  assert.equal(change.on_local_edge, true);
  await eventually(async () => assert.equal((await up.status()).edge.split.stage, change.stage));

  // The config's 100% does not come back with the loss of the stages.
  rmSync(`${up.config.data_dir}/rollout/stages`, { recursive: true });
  await eventually(async () => assert.equal((await up.status()).rollout.cause, 'abort'));
  assert.deepEqual(await ecdsaVisitors(up, 5), []);
  assert.equal((await up.cli(['rollout', 'set', '100'])).code, 0);
  assert.equal((await ecdsaVisitors(up, 5)).length, 5);
});

test('with the data folder deleted, abort works, and holds after a restart', async (t) => {
  let up = await startEdge();
  t.after(() => up.stop());
  rmSync(up.config.data_dir, { recursive: true, maxRetries: 5 });
  const { code, stderr } = await up.cli(['rollout', 'abort']);
  assert.equal(code, 0, stderr);
  assert.deepEqual(await ecdsaVisitors(up, 5), []);
  await up.stop();
  up = await runUp(up, { only: 'edge' });
  assert.deepEqual(await ecdsaVisitors(up, 5), []);
});

test("on a team's own Envoy", async (t) => {
  const port = await freePort();
  const filter_chains = [{ transport_socket: tlsSocket(), filters: [answering('')] }];
  const team = await teamFolder(
    { static_resources: { listeners: [{ name: 'https', address: socketAt(port), filter_chains }] } },
    { experiment: { arms: { treatment: { percent: 100 } } } },
  );
  await team.attach();
  const envoy = await runEnvoy(team.dir, 'attached.yaml');
  t.after(envoy.stop);
  const treated = async () => (await ecdsaVisitors({ ...team, endpoints: { edge: `127.0.0.1:${port}` } }, 5)).length;
  const rollout = (...args: string[]) => firstflight(['rollout', ...args], { cwd: team.dir });
  async function confirmed(count: number, ...args: string[]) {
    const { code, stdout, stderr } = await rollout(...args);
    assert.deepEqual([code, /It is in force/.test(stdout), await treated()], [0, true, count], stdout + stderr);
  }

  await t.test('a second up is refused', async () => {
    const up = await runUp(team, { only: 'edge' });
    try {
      await eventually(async () => assert.equal(await treated(), 5));
      const other = { configFile: join(team.dir, 'other.yaml') };
      writeFileSync(other.configFile, readFileSync(team.configFile));
      editConfig(other, { data_dir: 'other-data' });
      const second = await firstflight(['up', '--only', 'edge', '--config', other.configFile]);
      assert.deepEqual([second.code, /another firstflight works in/.test(second.stderr)], [2, true], second.stderr);
    } finally {
      await up.stop();
    }
  });

  await t.test('it works with up down and the data folder deleted, and an older state does not undo it', async () => {
    rmSync(team.config().data_dir, { recursive: true });
    const file = join(team.shared, 'split.json');
    const before = readFileSync(file, 'utf8');
    assert.equal(await treated(), 5);
    await confirmed(0, 'abort');
    // What a set writes that was decided before the abort, and lands after it.
    writeFileSync(file, JSON.stringify({ ...JSON.parse(before), stage: Date.now() * 1000 }));
    // Envoy reads the folder anew when it is asked.
    await firstflight(['status'], { cwd: team.dir });
    assert.equal(await treated(), 0);
  });

  const sound = readFileSync(team.configFile, 'utf8');
  const edits = {
    'is not YAML': `${sound}\n  : [`,
    'names another experiment': sound.replace('ecdsa-rollout', 'renamed'),
    'names another shared folder': sound.replace('envoy_config:', 'shared_dir: elsewhere\n  envoy_config:'),
  };
  for (const [what, text] of Object.entries(edits)) {
    await t.test(`it works while the config ${what}, and holds when the edit is undone`, async () => {
      await confirmed(5, 'set', '100');
      writeFileSync(team.configFile, text);
      await confirmed(0, 'abort', '--reason', what).finally(() => writeFileSync(team.configFile, sound));
      const { stages } = JSON.parse((await rollout('history', '--json')).stdout);
      const { cause, actor, reasons } = stages.find(({ in_force }) => in_force);
      assert.deepEqual([cause, actor, reasons], ['abort', `${userInfo().username}@${hostname()}`, [what]]);
    });
  }

  await t.test('it works through a link to the config, where set does not claim to have worked', async () => {
    await confirmed(5, 'set', '100');
    const cwd = join(team.dir, 'linked');
    mkdirSync(cwd);
    symlinkSync(team.configFile, join(cwd, 'firstflight.yaml'));
    const lowered = await firstflight(['rollout', 'set', '0'], { cwd });
    assert.deepEqual([lowered.code, lowered.stderr.includes(team.shared), await treated()], [1, true, 5]);
    const { code, stdout, stderr } = await firstflight(['rollout', 'abort'], { cwd });
    assert.deepEqual([code, /It is in force/.test(stdout), await treated()], [0, true, 0], stdout + stderr);
  });

  await t.test('it does not claim to be saved where nothing can be written', async () => {
    await confirmed(5, 'set', '100');
    // An abort fails on a state that it cannot read, as it does on a read-only disk, and also for root.
    const file = join(team.shared, 'split.json');
    renameSync(file, `${file}.kept`);
    mkdirSync(file);
    writeFileSync(team.configFile, edits['is not YAML']);
    const { code, stdout, stderr } = await rollout('abort');
    writeFileSync(team.configFile, sound);
    rmSync(file, { recursive: true });
    renameSync(`${file}.kept`, file);
    assert.deepEqual([code, stdout, /was told/.test(stderr)], [1, 'The abort is not confirmed.\n', false], stderr);
  });

  await t.test('it exits 1 while an Envoy is frozen, which follows it once it thaws', async () => {
    await confirmed(5, 'set', '100');
    process.kill(envoy.pid, 'SIGSTOP');
    const { code, stderr } = await rollout('abort').finally(() => process.kill(envoy.pid, 'SIGCONT'));
    assert.deepEqual([code, /does not answer/.test(stderr)], [1, true], stderr);
    await eventually(async () => assert.equal(await treated(), 0));
  });

  await t.test('it works in a shared folder that was made anew, where a raise is not confirmed', async () => {
    await confirmed(5, 'set', '100');
    rmSync(team.shared, { recursive: true, maxRetries: 5 });
    await team.attach();
    await confirmed(0, 'abort');
    const { code, stderr } = await rollout('set', '100');
    assert.deepEqual([code, /made anew/.test(stderr), await treated()], [1, true, 0], stderr);
  });
});
