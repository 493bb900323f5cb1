// The controller against a real store, with scripted verdicts and real ones. A "machine" is a data folder of its own.
import assert from 'node:assert/strict';
import { after, test } from 'node:test';
import { type ControllerOptions, type Guidance, runController } from '../../../experiment/rollout/controller.ts';
import { Lease } from '../../../experiment/rollout/lease.ts';
import { currentSplit, decidedStage, localStages } from '../../../experiment/stages/split-file.ts';
import {
  allControl,
  decideStage,
  history,
  noteConfiguredStage,
  percentsWith,
} from '../../../experiment/stages/stages.ts';
import { syncStages } from '../../../experiment/stages/sync.ts';
import { deliverEvents, eventOf, queueEvent } from '../../../experiment/rollout/webhook.ts';
import type { Config } from '../../../model/config/index.ts';
import { eventually, scratchDir } from '../../support/basics.ts';
import { scripted } from '../../support/guidance.ts';
import { startWebhook } from '../../support/rollout.ts';
import { startStore } from '../../support/store.ts';
import { heartbeat } from '../../support/traffic.ts';
import { bothArms, minutesAgo } from '../../support/verdict.ts';

const hook = await startWebhook();
const server = await startStore({
  experiment: { arms: { treatment: { percent: 0 } } },
  verdict: { margins: { failed_handshakes: 3, no_request: 3 }, stale_after: '30m' },
  rollout: { stages: [1, 50, 100], pace: 'strict', min_time: 0, min_clients: 10 },
});
const store = server.admin;
const ending = new AbortController();
after(() => (ending.abort(), hook.stop(), server.stop()));

function machine(name: string, rollout: object = {}): Config {
  const { config } = server;
  const experiment = { ...config.experiment, name };
  return { ...config, data_dir: scratchDir(), experiment, rollout: { ...config.rollout, interval: 20, ...rollout } };
}

/** A script gives the decision, and what else differs from an ordinary verdict. */
type Line = [Guidance['decision'], object];
const verdict = (decision: Guidance['decision'], more = {}): Line => [decision, more];

function start(
  config: Config,
  script: ((percent: number) => Line | Promise<Line>) | undefined,
  more: Partial<ControllerOptions> = {},
) {
  const interrupt = new AbortController();
  const said: string[] = [];
  const done = runController({
    config,
    env: {},
    store,
    signal: AbortSignal.any([interrupt.signal, ending.signal]),
    say: (message) => void said.push(message),
    onEvent: () => {},
    guidance:
      script &&
      (async () => {
        const percent = percentOf(config);
        const [decision, differences] = await script(percent);
        return scripted(decision, percent, differences);
      }),
    ...more,
  });
  return { done, said, interrupt: () => (interrupt.abort(), done) };
}

const percentOf = (config: Config) => currentSplit(config).percents.treatment;
const steps = (config: Config) => history(config).map(({ cause, percents }) => `${cause} ${percents.treatment}`);
const set = (config: Config, percent: number, more = {}) =>
  decideStage(config, { cause: 'set', percents: percentsWith(config, 'treatment', percent), ...more });
const posted = (name: string) => hook.messages.filter(({ firstflight }) => firstflight.experiment === name);

test('stages pass through the store unchanged, and rollout_history agrees on the one in force', async () => {
  const [a, b] = [machine('sync'), machine('sync')];
  noteConfiguredStage(a);
  set(a, 0.07, { fresh: true, verdict: 'wait', reasons: ['it\'s \\N "quoted"\n\ttext, ünï ☃', ''] });
  const aborted = decideStage(a, { cause: 'abort', percents: allControl(a) });
  set(b, 90);
  for (const config of [a, b, a, b]) await syncStages(config, store, 60_000);
  assert.equal(localStages(a).length, 4);
  assert.deepEqual(localStages(b), localStages(a));
  assert.deepEqual(await store.rows("SELECT count() AS n FROM stages WHERE experiment = 'sync'"), [{ n: 4 }]);
  const inForce = await server.reader.rows("SELECT stage FROM rollout_history WHERE experiment = 'sync' AND in_force");
  assert.deepEqual(inForce, [{ stage: aborted.stage }]);
  assert.equal(currentSplit(b).stage, aborted.stage);
});

test('a nonsensical row in the store is passed over', async () => {
  const [a, b] = [machine('junk'), machine('junk')];
  const good = set(a, 5);
  await store.insert('stages', [{ ...good, stage: good.stage + 1, percents: { control: 100, treatment: 100 } }]);
  for (const config of [a, b]) await syncStages(config, store, 60_000);
  assert.deepEqual(localStages(b), [good]);
});

test('it walks the stages, holds once through invalid, stale and missing verdicts, and posts each change', async () => {
  const config = machine('walk', { webhook: { url: hook.url } });
  const trouble = [verdict('invalid'), verdict('advance', { move: 'hold' }), undefined, verdict('wait')];
  const { done } = start(config, (percent) => {
    if (percent !== 1 || trouble.length === 0) return verdict('advance');
    return trouble.shift() ?? Promise.reject(new Error('the store is away'));
  });
  assert.equal((await done).outcome, 'complete');
  assert.equal(trouble.length, 0);
  assert.deepEqual(steps(config), ['config 0', 'advance 1', 'advance 50', 'advance 100']);
  const events = posted('walk').map(({ firstflight }) => `${firstflight.event} ${firstflight.percents.treatment}`);
  assert.deepEqual(events, ['advance 1', 'hold 1', 'advance 50', 'advance 100', 'complete 100']);
  assert.equal(posted('walk')[2].text, 'shop.example.com, walk: Advanced to treatment 50%.\n• Because advance.');
});

test('after a rollback it will not start again, on any machine, except afresh', async () => {
  const [a, b] = [machine('harm'), machine('harm')];
  const result = await start(a, (percent) => verdict(percent === 50 ? 'rollback' : 'advance')).done;
  assert.deepEqual([result.outcome, result.reasons, percentOf(a)], ['rolled_back', ['Because rollback.'], 0]);
  await assert.rejects(start(b, () => verdict('advance')).done, /was rolled back by/);
  assert.equal((await start(b, () => verdict('advance'), { fresh: true }).done).outcome, 'complete');
  assert.ok(decidedStage(b).evidence_since > history(a).at(-1).time);
});

test('a rollback that comes while the last verdict is read is not reported as success', async () => {
  const config = machine('late');
  const last = config.rollout.stages.at(-1).percent;
  const { outcome } = await start(config, (percent) => {
    if (percent === last) set(config, 0, { cause: 'rollback' });
    return verdict('advance');
  }).done;
  assert.deepEqual([outcome, percentOf(config)], ['rolled_back', 0]);
});

test('--fresh does not set aside an abort that comes while it waits for the lease', async () => {
  const config = machine('waited');
  const first = start(config, () => verdict('wait'));
  await eventually(() => assert.ok(first.said.some((message) => message.startsWith('At '))));
  const second = start(config, () => verdict('advance'), { fresh: true, standby: true });
  await eventually(() => assert.ok(second.said.length > 0));
  set(config, 0, { cause: 'abort' });
  await assert.rejects(second.done, /was aborted by/);
  assert.equal(percentOf(config), 0);
});

test('it does not go back to a control whose certificate is bad', async () => {
  const config = machine('expired', { webhook: { url: hook.url } });
  set(config, 50);
  const payload = JSON.stringify({ experiment: 'expired', withheld: { control: 'it has expired' } });
  await store.insert('events', [{ time: new Date().toISOString(), edge: 'edge-1', type: 'heartbeat', payload }]);
  const run = start(config, () => verdict('rollback'));
  await eventually(() => assert.match(posted('expired')[0].text, /certificate on edge-1 is bad: it has expired/));
  await run.interrupt();
  assert.equal(percentOf(config), 50);
});

/** Puts the split at `percent` as of an hour ago, with an edge that has reported from it ever since. */
async function hourAt(config: Config, percent: number, more: object = {}) {
  const { name } = config.experiment;
  const percents = percentsWith(config, 'treatment', percent);
  const { stage } = decideStage(config, { cause: 'set', percents, ...more }, new Date(minutesAgo(60)));
  for (const minutes of [60, 0]) await heartbeat(store, stage, percents, { name, time: new Date(minutesAgo(minutes)) });
  if (percent === 50)
    await store.insert('connections', bothArms(600, { stage, experiment: name, time: minutesAgo(30) }));
  await syncStages(config, store, 60_000);
}

test("a successor counts a stage's time from its start, and watches the last stage for its minimum", async () => {
  const [a, b] = [machine('resume'), machine('resume', { min_time: 59 * 60_000 })];
  await hourAt(a, 50);
  const controller = start(b, undefined);
  await eventually(() => assert.equal(percentOf(b), 100));
  await heartbeat(store, currentSplit(b).stage, currentSplit(b).percents, { name: 'resume' });
  await eventually(() => assert.match(controller.said.join(), /At treatment 100%.*59 min left/));
  assert.equal((await controller.interrupt()).outcome, 'interrupted');

  const hasty = machine('resume', { guard: false });
  assert.match((await start(hasty, undefined).done).reasons.join(), /is complete.*rollout.guard/);
});

test('after set 0, a restarted controller does not take the first stage again, except afresh', async () => {
  const [a, b] = [machine('parked'), machine('parked')];
  await hourAt(a, 50);
  await hourAt(a, 0);
  await assert.rejects(start(b, undefined).done, /was set to 0% by/);
  assert.deepEqual(steps(b), ['set 50', 'set 0']);
  const controller = start(b, undefined, { fresh: true });
  await eventually(() => assert.equal(percentOf(b), 1));
  await controller.interrupt();
});

for (const cause of ['abort', 'set'] as const) {
  test(`${cause} to 0 on another machine, while the verdict is computed, stops it`, async () => {
    const [a, b] = [machine(`race-${cause}`), machine(`race-${cause}`)];
    const { done } = start(a, async (percent) => {
      if (percent === 1) {
        decideStage(b, { cause, percents: allControl(b) });
        await syncStages(b, store, 60_000);
      }
      return verdict('advance');
    });
    assert.equal((await done).outcome, 'stopped');
    assert.deepEqual(steps(a).slice(-2), ['advance 1', `${cause} 0`]);
  });
}

test('a second controller is refused, here or elsewhere; a standby takes over when the first ends', async () => {
  const [a, b] = [machine('one'), machine('one')];
  const first = start(a, () => verdict('wait'), { leaseMs: 12_000 });
  await eventually(() => assert.equal(percentOf(a), 1));
  const eager = () => verdict('advance');
  await assert.rejects(start(a, eager).done, /already running on this machine/);
  await assert.rejects(start(b, eager, { leaseMs: 12_000 }).done, /already running as /);
  const standby = start(b, eager, { standby: true });
  await eventually(() => assert.match(standby.said.join(), /Standing by/));
  assert.equal(percentOf(b), 1);
  await first.interrupt();
  assert.equal((await standby.done).outcome, 'complete');
});

test('the lease of a crashed controller is waited out', async () => {
  await new Lease(store, { experiment: 'crash', id: 'gone', actor: 'gone', lifetimeMs: 2000 }).claim();
  const config = machine('crash');
  assert.equal((await start(config, () => verdict('advance'), { leaseMs: 12_000 }).done).outcome, 'complete');
  const [lease] = await store.rows<any>("SELECT expires FROM controller_leases WHERE holder = 'gone'");
  assert.ok(Date.parse(history(config)[1]!.time) >= Date.parse(lease.expires));
});

test('of controllers that claim at the same moment, at most one wins', async () => {
  for (let round = 0; round < 10; round++) {
    const leases = ['a', 'b', 'c', 'd'].map(
      (id) => new Lease(store, { experiment: `tie-${round}`, id, actor: id, lifetimeMs: 600_000 }),
    );
    const winners = async (rivals: unknown[]) => rivals.filter((rival) => rival === undefined).length;
    assert.ok((await winners(await Promise.all(leases.map((lease) => lease.claim())))) <= 1);
    const inTurn = [];
    for (const lease of leases) inTurn.push(await lease.claim());
    assert.equal(await winners(inTurn), 1);
  }
});

test("messages outlast the webhook's outage, in order, with client text disarmed and the address unsaid", async () => {
  const config = machine('outbox', { webhook: { url_env: 'HOOK' } });
  const env = { HOOK: hook.url.replace('//', '//user:p%40ss@') };
  for (const percent of [1, 2])
    queueEvent(config, eventOf(set(config, percent, { reasons: ['<!channel> & \u001b[2J'] })));
  hook.status = 503;
  const problem = await deliverEvents(config, env);
  assert.match(problem!, /503.*stays queued/);
  assert.doesNotMatch(problem!, /secret-path/);
  hook.status = 200;
  for (let round = 0; round < 2; round++) assert.equal(await deliverEvents(config, env), undefined);
  assert.deepEqual(
    posted('outbox').map(({ text }) => text),
    [1, 2].map(
      (percent) => `shop.example.com, outbox: Set to treatment ${percent}%.\n• &lt;!channel&gt; &amp; \\x1b[2J`,
    ),
  );
  assert.equal(hook.headers.authorization, `Basic ${btoa('user:p@ss')}`);

  queueEvent(config, eventOf(set(config, 3)));
  hook.status = 404;
  assert.match((await deliverEvents(config, env))!, /404.*dropped/);
  hook.status = 200;
  await assert.rejects(start(config, () => verdict('advance')).done, /HOOK, which is not set/);
});
