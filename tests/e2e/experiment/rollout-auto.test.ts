// The recovery of docs/rollout.md, in order: a broken partner, the rollback, the exclusion, and the second attempt.
import assert from 'node:assert/strict';
import { after, test } from 'node:test';
import { eventually } from '../../support/basics.ts';
import {
  askControllers,
  brokenKind,
  crowdAt,
  documented,
  editConfig,
  startCommand,
  startWebhook,
} from '../../support/rollout.ts';
import { runUp, startUp } from '../../support/stack.ts';

const hook = await startWebhook();
const env = { HOOK: hook.url, TOKEN: 'a-token-for-this-test' };
let site = await startUp(
  {
    edge: { drain_timeout: '1s' },
    experiment: { arms: { treatment: { percent: 0 } } },
    verdict: { margins: { failed_handshakes: 5, no_request: 5, tail_latency: 100, tail_latency_floor: '5s' } },
    rollout: {
      stages: [50, 100],
      guard: false,
      min_time: 0,
      min_clients: 100,
      interval: '1s',
      webhook: { url_env: 'HOOK' },
    },
    web: { token_env: 'TOKEN' },
  },
  { env },
);
const started: ReturnType<typeof startCommand>[] = [];
after(() => (started.forEach(({ child }) => child.kill()), hook.stop(), site.stop()));

const auto = (...args: string[]) =>
  started[started.push(startCommand(site, ['rollout', 'auto', '--json', ...args], env)) - 1]!;
const at = (percent: number) =>
  eventually(async () => assert.equal((await site.status()).edge.split.percents.treatment, percent));
const ask = () => askControllers(site.endpoints.web, env.TOKEN);
const partner = (visitors: number) => crowdAt(site, { kinds: [brokenKind], firstVisitor: 64_000, visitors });
const slow = { timeout: 600_000 };

test('a broken partner is rolled back, named and excluded, and the second attempt completes', slow, async () => {
  // With no evidence, Argo Rollouts and Flagger neither advance nor roll back.
  assert.deepEqual(await ask(), { argo: 'Inconclusive', flagger: [] });
  assert.equal((await fetch(`http://${site.endpoints.web}/api/verdict`)).status, 401);

  // Auto rolls back on a broken partner, and names it.
  let controller = auto();
  await at(50);
  const second = await site.cli(['rollout', 'auto']);
  assert.deepEqual([second.code, /already running/.test(second.stderr)], [1, true]);
  const [{ television }] = await Promise.all([partner(60), crowdAt(site, { visitors: 100 })]);
  assert.ok(television.turnedAway > 10 && television.turnedAway < 50);

  assert.equal(await controller.exit, 1, controller.stderr);
  assert.equal(JSON.parse(controller.stdout).outcome, 'rolled_back');
  await at(0);
  assert.match(hook.messages.at(-1).text, /Rolled back to treatment 0%[^]*SimulatedTV/);
  const example = JSON.parse(documented('"firstflight"'));
  assert.deepEqual(Object.keys(hook.messages.at(-1).firstflight), Object.keys(example.firstflight));
  assert.deepEqual(await ask(), { argo: 'Failed', flagger: ['rollback'] });

  await eventually(async () => {
    const headers = { authorization: `Bearer ${env.TOKEN}` };
    const verdict: any = await (await fetch(`http://${site.endpoints.web}/api/verdict`, { headers })).json();
    assert.deepEqual(
      verdict.who_breaks.map(({ client_family, treatment }) => [client_family, treatment.affected_clients]),
      [['SimulatedTV', television.turnedAway]],
    );
  });
  assert.equal((await site.sql(documented('uniqExact')))[0].clients, television.turnedAway);
  assert.match((await site.cli(['rollout', 'auto'])).stderr, /was rolled back[^]*--fresh/);

  // With the partner excluded, a fresh attempt gathers evidence that opens the gates.
  await site.stop();
  editConfig(site, { experiment: { exclude: ['127.65.0.0/16'] } });
  site = await runUp(site, { env });
  await at(0);
  controller = auto('--fresh');
  await at(50);
  controller.child.kill('SIGKILL');
  await controller.exit;

  const [{ television: spared }] = await Promise.all([partner(60), crowdAt(site, { visitors: 900 })]);
  assert.deepEqual([spared.turnedAway, spared.ecdsa], [0, 0]);
  await eventually(async () =>
    assert.deepEqual(await ask(), { argo: 'Successful', flagger: ['confirm-traffic-increase', 'confirm-promotion'] }),
  );
  await eventually(async () => {
    const { stages } = JSON.parse((await site.cli(['verdict', '--json'])).stdout);
    assert.equal(stages.at(-1).clients.control + stages.at(-1).clients.treatment, 900);
    const excluded = await site.sql("SELECT uniqExact(client_id) AS n FROM handshakes WHERE arm = 'excluded'");
    assert.deepEqual(excluded, [{ n: 60 }]);
  });

  // A controller that was killed is resumed, and the partner stays on RSA at 100%.
  controller = auto();
  assert.equal(await controller.exit, 0, controller.stderr);
  await at(100);
  assert.equal((await partner(20)).television.turnedAway, 0);
  const { stages } = JSON.parse((await site.cli(['rollout', 'history', '--json'])).stdout);
  assert.deepEqual(
    stages.map(({ cause, percents, verdict }) => `${cause} ${percents.treatment} ${verdict}`),
    ['config 0 null', 'advance 50 wait', 'rollback 0 rollback', 'set 0 null', 'advance 50 wait', 'advance 100 advance'],
  );
  assert.equal(hook.messages.at(-1).firstflight.event, 'complete');

  // At 0% the gates are closed, though the earlier stages say advance.
  assert.equal((await site.cli(['rollout', 'set', '0'])).code, 0);
  await at(0);
  assert.deepEqual(await ask(), { argo: 'Inconclusive', flagger: [] });

  // An abort by hand closes the gates whatever the verdict.
  assert.equal((await site.cli(['rollout', 'abort', '--reason', 'A drill'])).code, 0);
  assert.match((await site.cli(['status'])).stdout, /^rollout: .*\(abort by .*\nrollout: A drill$/m);
  assert.match(hook.messages.at(-1).text, /Aborted, now at treatment 0%.\n• A drill/);
  assert.deepEqual(await ask(), { argo: 'Failed', flagger: ['rollback'] });

  // With the store away, neither controller advances or rolls back.
  await site.stop();
  site = await runUp(site, { env, only: 'web' });
  assert.deepEqual(await ask(), { argo: 'Error', flagger: [] });
});
