// The check before a raise, on a real store. tests/support/bad-chains.ts has the certificates, on real Envoy.
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { after, test } from 'node:test';
import { runController } from '../../../experiment/rollout/controller.ts';
import { abortRollout, setPercent } from '../../../experiment/rollout/manual.ts';
import { readPlan } from '../../../experiment/rollout/plan.ts';
import { connectForRollout } from '../../../experiment/stages/connect.ts';
import { decidedStage, forcedIds } from '../../../experiment/stages/split-file.ts';
import { allControl, decideStage, history } from '../../../experiment/stages/stages.ts';
import { syncStages } from '../../../experiment/stages/sync.ts';
import { computeVerdict } from '../../../experiment/verdict/compute.ts';
import { scratchDir } from '../../support/basics.ts';
import { scripted } from '../../support/guidance.ts';
import { startStore } from '../../support/store.ts';
import { heartbeat } from '../../support/traffic.ts';
import { crowd, failure, minutesAgo } from '../../support/verdict.ts';

const server = await startStore({
  experiment: { arms: { treatment: { percent: 0 } } },
  rollout: { stages: [1, 50, 100], min_time: 0 },
});
after(server.stop);
const { admin } = server;

const unconfirmed = async () => ({ confirmed: null, reasons: [] });
/** No Envoy runs here. */
const edge = { isRunning: async () => false, confirmSplit: unconfirmed, confirmAbort: unconfirmed };

function site(name: string, moreArms: object = {}) {
  const rollout = { ...server.config.rollout, interval: 20 };
  const config = {
    ...server.config,
    data_dir: scratchDir(),
    experiment: { ...server.config.experiment, name, arms: { ...server.config.experiment.arms, ...moreArms } },
    edge: { ...server.config.edge, name },
    rollout,
  };
  const said: string[] = [];
  const operator = { config, env: {}, store: admin, edge, say: (line) => void said.push(line) };
  const set = (percent: number, more: object = {}) => setPercent({ ...operator, ...more }, { percent, ...more });
  const events = [];
  const auto = (more: object = {}, atEachVerdict = undefined) =>
    runController({
      ...operator,
      signal: AbortSignal.timeout(120_000),
      onEvent: (event) => void events.push(event),
      async guidance() {
        const percent = decidedStage(config)?.percents.treatment ?? 0;
        await atEachVerdict?.(percent);
        return scripted('advance', percent);
      },
      ...more,
    });
  return {
    config,
    operator,
    said,
    events,
    set,
    auto,
    visitors: (population: string, count: number, more: object = {}, own = undefined) =>
      admin.insert(
        'connections',
        crowd(
          population,
          count,
          { experiment: name, arm: 'control', ecdsa_outlook: 'ecdsa', time: minutesAgo(10), ...more },
          own,
        ),
      ),
    beat(payload: object, { edge = 'far', type = 'heartbeat', ago = 0 } = {}) {
      const text = JSON.stringify({ experiment: name, stage: 1, percents: allControl(config), ...payload });
      return admin.insert('events', [{ time: minutesAgo(ago), edge, type, id: randomUUID(), payload: text }]);
    },
    /** Both commands refuse for this cause, and neither leaves a stage. */
    async refuses(cause: RegExp, more: object = {}) {
      const before = history(config);
      for (const raise of [() => set(60, more), () => auto(more)]) {
        await assert.rejects(raise, (error: any) => (assert.match(error.message, cause), error.exitCode === 1));
      }
      assert.deepEqual(history(config), before);
    },
  };
}

const fault = (id: string, forceable = true) => ({
  faults: [{ arm: 'treatment', id: `certificate treatment ${id}`, reason: `${id}.`, forceable }],
});

test('lack of evidence is no objection', async () => {
  const { set, said } = site('empty');
  assert.deepEqual([(await set(50)).forced, said], [[], []]);
});

test('clients that would break stop a raise above the margin, and are named below it', async () => {
  const { visitors, set, refuses, said } = site('tills');
  await visitors('most', 995);
  await visitors('till', 5, { ecdsa_outlook: 'breaks', ja4: 't12d_till' });
  await visitors('probe', 50, { ecdsa_outlook: 'breaks', source: 'probe' });
  await visitors('scanner', 50, { ecdsa_outlook: 'unserved', ...failure });
  await set(5);
  assert.match(said.join(), /5 of 1,050 clients .* t12d_till \(5\).* within the margin/);
  await visitors('kiosk', 1, { ecdsa_outlook: 'breaks', ja4: 't12d_kiosk' });
  await assert.rejects(set(6), /6 of 1,051 clients \(0.57%\).*t12d_till \(5\), t12d_kiosk \(1\).*experiment.exclude/);
  await set(0);
  await refuses(/would fail in treatment/, { fresh: true });

  await visitors('till', 5, { ecdsa_outlook: 'breaks', ja4: 't12d_till', arm: 'excluded', time: minutesAgo(5) });
  assert.deepEqual((await set(6)).forced, []);
});

test('ClientHellos that were judged against other certificates do not count', async () => {
  const { visitors, beat, set, refuses } = site('mended');
  const offering = (id: string) => ({ served: { id, arms: { treatment: { id } } } });
  await Promise.all([beat(offering('old'), { ago: 20 }), beat(offering('old'), { ago: 9 })]);
  await visitors('till', 30, { ecdsa_outlook: 'breaks' });
  await refuses(/30 of 30 clients/);
  await beat(offering('new'), { ago: 8 });
  await set(1);
  await visitors('kiosk', 3, { ecdsa_outlook: 'breaks', time: minutesAgo(7) });
  await assert.rejects(set(2), /3 of 3 clients/);
});

test("a renamed experiment keeps what its edges' visitors have shown, until the arm offers something else", async () => {
  const [before, renamed] = [site('old-name'), site('new-name')];
  const offering = (id: string) => ({ served: { id, arms: { treatment: { id } } } });
  await before.beat(offering('same'), { edge: 'kept', ago: 20 });
  await before.visitors('till', 30, { edge: 'kept', ecdsa_outlook: 'breaks' });
  await before.visitors('of another site', 40, { edge: 'elsewhere', ecdsa_outlook: 'breaks' });
  const planned = async () =>
    (await readPlan(admin, renamed.config, 'treatment', new Date(minutesAgo(60)))).outlook.breaks;
  // Before a reload, only the config says which edge is the experiment's.
  await renamed.refuses(/30 of 30 clients/, {
    config: { ...renamed.config, edge: { ...renamed.config.edge, name: 'kept' } },
  });
  await renamed.beat(offering('same'), { edge: 'kept', ago: 5 });
  const neighbour = site('same-machine');
  await neighbour.beat(offering('its own'), { edge: 'kept', ago: 4 });
  await neighbour.visitors('of the neighbour', 50, { edge: 'kept', ecdsa_outlook: 'breaks' });
  await renamed.refuses(/30 of 30 clients/);
  assert.equal(await planned(), 30);
  await renamed.beat(offering('other'), { edge: 'kept', ago: 2 });
  assert.deepEqual([(await renamed.set(1)).forced, await planned()], [[], 0]);
});

test("an edge that sees only a balancer's addresses stops a raise, and a flood among visitors does not", async () => {
  const { visitors, set, refuses, config } = site('balancer');
  const balancer = (index: number) => ({ client_id: 1 + (index % 3) });
  await visitors('open', 600, { edge: 'open' });
  await visitors('hidden', 600, { edge: 'hidden' }, balancer);
  await visitors('gone', 600, { edge: 'gone', time: minutesAgo(90) }, balancer);
  await refuses(/^[^\n]*\n {2}On hidden, 100% of recent visitors came from 3 addresses.*PROXY protocol[^\n]*$/);
  const { forced, reasons } = await set(5, { force: true, store: server.admin });
  assert.deepEqual(forced, ['few_addresses hidden']);
  assert.match(reasons[0], /^Forced past an objection: On hidden/);
  const stored = await server.reader.rows("SELECT forced FROM rollout_history WHERE experiment = 'balancer'");
  assert.deepEqual(stored, [{ forced }]);
  // Lowering is not checked, and each raise is, with the reader's login too.
  assert.deepEqual((await set(4)).forced, []);
  await assert.rejects(set(5, { store: server.reader }), /On hidden/);
  await visitors('direct', 55, { edge: 'hidden' });
  assert.equal((await set(5)).percents.treatment, 5);
  assert.deepEqual(forcedIds(config), []);
});

test('harm stops a raise until a new attempt begins, whether or not it was rolled back', async () => {
  const { visitors, set, config } = site('harmed');
  const { stage, percents } = await set(50);
  for (const ago of [20, 0])
    await heartbeat(admin, stage, percents, { name: 'harmed', edge: 'harmed', time: new Date(minutesAgo(ago)) });
  await visitors('control', 300, { stage });
  await visitors('treated', 300, { stage, arm: 'treatment', ...failure });
  await assert.rejects(set(60), /Harm was found in this attempt.*--fresh/);
  await set(0);
  await assert.rejects(set(1), /Harm was found in this attempt/);

  const rolledBack = site('rolled-back');
  decideStage(rolledBack.config, { cause: 'rollback', percents: allControl(config), reasons: ['TVs failed.'] });
  await assert.rejects(rolledBack.set(1), /rolled back at .* TVs failed/);
  assert.deepEqual((await rolledBack.set(1, { force: true })).forced, ['harm treatment']);
  await assert.rejects(rolledBack.set(2), /Harm was found/);
  await rolledBack.set(2, { fresh: true });
  assert.deepEqual((await rolledBack.set(3)).forced, []);
});

test('after a rollback and a forced raise of another arm, the step that the verdict advises is taken', async () => {
  const { visitors, set, config } = site('advised', { other: server.config.experiment.arms.treatment });
  decideStage(config, { cause: 'rollback', percents: allControl(config), reasons: ['TVs failed.'] });
  const { stage, percents } = await set(50, { arm: 'other', force: true });
  await heartbeat(admin, stage, percents, { name: 'advised', edge: 'advised' });
  for (const arm of ['control', 'other'])
    await visitors(arm, 3000, { stage, arm, edge: 'advised', time: minutesAgo(0) });
  const { command } = (await computeVerdict(admin, config)).rollout.next;
  assert.equal(command, 'firstflight rollout set 100 --fresh --arm other');
  const { percents: raised, forced } = await set(100, { arm: 'other', fresh: true });
  assert.deepEqual([raised.other, forced], [100, []]);
});

test('a store that has no schema yet is said to be so, and other machines are named only where there can be any', async (t) => {
  await admin.run('CREATE DATABASE bare');
  for (const [database, url] of [
    ['missing', server.url],
    ['bare', server.url],
    ['bare', undefined],
  ]) {
    const { operator, said, config, set } = site(`first-up-${database}`);
    const store = connectForRollout({ ...server.config, store: { ...config.store, database } }, {});
    t.after(store.close);
    const confirmed = async () => ({ confirmed: true, reasons: [] });
    const running = { isRunning: async () => true, confirmSplit: confirmed, confirmAbort: confirmed };
    const own = { store, edge: running, config: { ...config, store: { ...config.store, url } } };
    assert.equal((await set(5, own)).in_store, false);
    await abortRollout({ ...operator, ...own }, undefined);
    const told = said.filter((line) => /other machines/.test(line));
    assert.equal(told.length, url ? 2 : 0);
    for (const line of told)
      assert.match(line, /heard of this: the store's schema is not ready \(UNKNOWN_\w+\); up makes/);
  }
});

test('a raise without the store says that no guard watches, also when it is forced', async () => {
  const { set, said, config } = site('unguarded');
  decideStage(config, { cause: 'rollback', percents: allControl(config), reasons: [] });
  const store = { rows: () => Promise.reject(new Error('away')) };
  await set(1, { force: true, store, edge: { ...edge, isRunning: async () => true } });
  assert.match(said.join(), /no guard can see harm/);
  assert.doesNotMatch(said.join(), /still rolls back/);
});

test("another machine's edge objects by its heartbeat, and learns from the store what was forced", async () => {
  const { beat, set, refuses, config } = site('fleet');
  await beat(fault('expired', false), { edge: 'stopped', ago: 0.2 });
  await refuses(/certificate on stopped fails certs check: expired/, { force: true });
  await beat({}, { edge: 'stopped', type: 'edge_stopped' });
  await beat(fault('less_trusted'));
  await refuses(/certificate on far fails certs check: less_trusted/);
  await set(50, { force: true });
  await set(20);
  const far = { ...config, data_dir: scratchDir() };
  await syncStages(far, admin);
  assert.deepEqual(forcedIds(far), ['certificate treatment less_trusted']);
  assert.deepEqual((await set(0)).forced, []);
});

test('auto --force takes each stage past the same objection, and stops at a chain that comes later', async () => {
  const { beat, auto, config, events } = site('forced-ramp');
  await beat(fault('first'), { ago: 0.1 });
  const ramp = auto({ force: true }, async (percent) => void (percent === 50 && (await beat(fault('later')))));
  await assert.rejects(ramp, /fails certs check: later/);
  assert.deepEqual(
    history(config).map(({ percents, forced }) => [percents.treatment, ...forced]),
    [[0], [1, 'certificate treatment first'], [50, 'certificate treatment first']],
  );
  assert.equal(events.at(-1).event, 'hold');
});
