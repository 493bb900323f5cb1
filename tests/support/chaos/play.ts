// Plays a seeded sequence of what operators and machines do to an edge, under traffic.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import type { TestContext } from 'node:test';
import * as fc from 'fast-check';
import { loadConfig } from '../../../model/config/index.ts';
import { eventually } from '../basics.ts';
import { issueChain, labChain, labNames, writeChain } from '../certs.ts';
import { defaultBatches } from '../config.ts';
import { serve } from '../edge.ts';
import { mountSmallDisk } from '../small-disk.ts';
import { labFolder, runUp } from '../stack.ts';
import { startTeam } from './team.ts';
import { startWitness } from './witness.ts';

const firstPercent = 40;
const only = 'edge,collector,store';
/** On our own edge, a reload is the hot restart. */
const everywhere = ['set 0', 'set 40', 'set 100', 'abort', 'abort', 'renew', 'reload', 'kill up', 'fill the disk'];
const decks = { own: everywhere, attached: [...everywhere, 'edit the listeners', 'hot restart'] };

/** Each round is the deck in another order. A fault lasts for the next `lasts` steps. */
async function stepsOf(deck: string[], seed: number, rounds: number) {
  const shuffled = fc.shuffledSubarray(deck, { minLength: deck.length });
  const names = (await fc.sample(shuffled, { seed, numRuns: rounds, unbiased: true })).flat();
  const lasts = await fc.sample(fc.integer({ min: 1, max: 3 }), { seed, numRuns: names.length, unbiased: true });
  return names.map((name, index) => ({ name, lasts: lasts[index] }));
}

export async function playChaos(t: TestContext, kind: keyof typeof decks, seed: number, rounds: number) {
  const disk = await mountSmallDisk(200);
  const { wrap } = disk;
  const data_dir = join(disk.dir, 'data');
  // This process does not see the disk, and finds the sockets by the folder's name.
  mkdirSync(data_dir);
  const common = {
    ...defaultBatches,
    data_dir,
    experiment: { arms: { treatment: { percent: firstPercent } } },
    // It would add commands of its own.
    rollout: { guard: false },
  };
  const team =
    kind === 'attached' && (await startTeam({ ...common, edge: { shared_dir: join(disk.dir, 'shared') } }, wrap));
  const upstream = await serve((_, response) => response.end('shop'));
  const lab = team || (await labFolder({ ...common, edge: { upstream, workers: 1, drain_timeout: '1s' } }));
  let up = await runUp(lab, { only, wrap });
  let [isUp, isFull, isUnsplit] = [true, false, false];
  t.after(async () => {
    disk.free();
    // Only an `up` stops our own Envoy.
    await (isUp ? up : await runUp(lab, { only: 'edge', wrap })).stop();
    if (team) await team.stop();
    disk.unmount();
  });
  const cli = (...args: string[]) => up.cli(args);
  const first = await cli('rollout', 'set', String(firstPercent));
  assert.equal(first.code, 0, first.stderr);
  const witness = startWitness(team ? team.address : loadConfig(lab.configFile).edge.listen, lab.ca, firstPercent);
  t.after(() => witness.stop().catch(() => {}));
  await witness.everyone();

  async function command(percent: number, mayFail: boolean, ...args: string[]) {
    witness.allow(percent);
    const { code, stdout, stderr } = await cli('rollout', ...args);
    assert.ok(code === 0 || mayFail, `${stdout}${stderr}`);
    if (code === 0) witness.confirm(percent);
  }
  const set = (percent: number) => () => command(percent, isFull || isUnsplit, 'set', String(percent), '--force');
  const actions = {
    'set 0': set(0),
    'set 40': set(40),
    'set 100': set(100),
    abort: () => command(0, false, 'abort'),
    async renew() {
      const { authority } = await labChain('ECDSA-P256');
      writeChain(join(lab.dir, 'ecdsa'), await issueChain({ names: labNames, leaf: 'ECDSA-P256', authority }));
    },
    async reload() {
      const { code, stderr } = await cli('reload');
      assert.ok(code === 0 || !isUp || isFull, stderr);
    },
    async 'kill up'() {
      if (isUp) await (up.child.kill('SIGKILL'), once(up.child, 'exit'));
      isUp = false;
    },
    'fill the disk': () => (disk.fill(), (isFull = true)),
    async 'edit the listeners'() {
      witness.setUnsplit((isUnsplit ||= !isUp || isFull));
      team.edit();
      await team.isEdited();
    },
    'hot restart': () => team.hotRestart(),
  };

  const lastsUntil = { 'kill up': -1, 'fill the disk': -1 };
  async function recover(step: number) {
    isFull &&= step < lastsUntil['fill the disk'];
    if (!isFull) disk.free();
    if (!isUp && step >= lastsUntil['kill up']) {
      witness.during(`the start of up after step ${step}`);
      // On a full disk it may refuse to start, which must cost the visitors nothing either.
      const started = await runUp(lab, { only, wrap }).catch((error) => assert.ok(isFull, error));
      if (started) [up, isUp] = [started, true];
    }
    if (isUnsplit && isUp && !isFull) {
      await eventually(async () => assert.deepEqual((await up.status()).problems, []));
      witness.setUnsplit((isUnsplit = false));
    }
  }
  const steps = await stepsOf(decks[kind], seed, rounds);
  t.diagnostic(steps.map(({ name, lasts }) => (name in lastsUntil ? `${name} for ${lasts}` : name)).join(', '));
  for (const [step, { name, lasts }] of steps.entries()) {
    witness.during(`step ${step}, ${name}`);
    if (name in lastsUntil) lastsUntil[name] = step + lasts;
    await actions[name]();
    await witness.everyone();
    await recover(step);
  }
  await recover(Infinity);
  const visits = await witness.stop();

  await eventually(async () => {
    const rows = await up.sql("SELECT user_agent, cert_key FROM handshakes WHERE user_agent LIKE 'visit/%'");
    const stored = new Map(rows.map((row) => [Number(row.user_agent.slice('visit/'.length)), row.cert_key]));
    const [{ dropped }] = await up.sql(
      "SELECT toUInt32(sum(JSONExtractUInt(payload, 'records_at_most'))) AS dropped FROM edge_events WHERE type = 'loss'",
    );
    const missing = visits.filter(({ id }) => !stored.has(id));
    const owed = missing.filter(({ mayBeUnrecorded }) => !mayBeUnrecorded);
    assert.equal(stored.size, rows.length, 'a connection was stored twice');
    assert.ok(owed.length <= dropped && dropped <= missing.length, `${owed.length} missing, ${dropped} dropped`);
    const mistaken = visits.filter(
      ({ id, isEcdsa }) => stored.has(id) && (stored.get(id) === 'ECDSA-P256') !== isEcdsa,
    );
    assert.deepEqual(mistaken, []);
    t.diagnostic(`${visits.length} visits, ${rows.length} stored, ${dropped} dropped`);
  }, 120_000);
}
