// `rollout abort` when things are broken. No store runs here, and the clients are the witnesses.
import assert from 'node:assert/strict';
import { rmSync } from 'node:fs';
import { after, test } from 'node:test';
import { eventually } from '../../support/basics.ts';
import { ecdsaVisitors, freePort, startPlainSite } from '../../support/rollout.ts';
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
    assert.match(stderr, /up does not answer, so Envoy was told directly/);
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

test('with the data folder deleted, abort fails and says what to do, which works', async (t) => {
  let up = await startEdge();
  t.after(() => up.stop());
  rmSync(up.config.data_dir, { recursive: true, maxRetries: 5 });
  const { code, stderr } = await up.cli(['rollout', 'abort']);
  assert.equal(code, 1, stderr);
  assert.match(stderr, /has not taken the new split/);
  assert.equal((await ecdsaVisitors(up, 5)).length, 5);

  await up.stop();
  assert.match((await up.cli(['rollout', 'abort'])).stdout, /applies when the edge on this machine starts/);
  up = await runUp(up, { only: 'edge' });
  assert.deepEqual(await ecdsaVisitors(up, 5), []);
});

test("on a team's own Envoy it works with up down and the data folder deleted, and fails without their shared one", async (t) => {
  const port = await freePort();
  const filter_chains = [{ transport_socket: tlsSocket(), filters: [answering('')] }];
  const team = await teamFolder(
    { static_resources: { listeners: [{ name: 'https', address: socketAt(port), filter_chains }] } },
    { experiment: { arms: { treatment: { percent: 100 } } } },
  );
  await team.attach();
  t.after((await runEnvoy(team.dir, 'attached.yaml')).stop);
  const site = { ...team, endpoints: { edge: `127.0.0.1:${port}` } };
  const up = await runUp(team, { only: 'edge' });
  await eventually(async () => assert.equal((await ecdsaVisitors(site, 5)).length, 5)).finally(up.stop);
  rmSync(up.config.data_dir, { recursive: true });
  assert.equal((await ecdsaVisitors(site, 5)).length, 5);

  const { code, stdout, stderr } = await up.cli(['rollout', 'abort']);
  assert.deepEqual([code, /It is in force/.test(stdout)], [0, true], stderr);
  assert.deepEqual(await ecdsaVisitors(site, 5), []);

  rmSync(team.shared, { recursive: true });
  const refused = await up.cli(['rollout', 'abort']);
  assert.deepEqual([refused.code, /Envoy cannot be told/.test(refused.stderr)], [1, true]);
});
