// Edges are data folders here, with real chains, and their heartbeats go through a real store.
import assert from 'node:assert/strict';
import { randomUUID, X509Certificate } from 'node:crypto';
import { after, test } from 'node:test';
import { type Chain, issueChain } from '../../../certs/issue.ts';
import { describeOffer, learnClaims, servedSplit } from '../../../experiment/stages/served.ts';
import { readServings } from '../../../experiment/stages/servings.ts';
import { currentSplit, decidedStage } from '../../../experiment/stages/split-file.ts';
import { decideStage, history, noteConfiguredStage, percentsWith } from '../../../experiment/stages/stages.ts';
import { syncStages } from '../../../experiment/stages/sync.ts';
import { newRoot } from '../../support/authority.ts';
import { scratchDir } from '../../support/basics.ts';
import { labChain, labNames } from '../../support/certs.ts';
import { startStore } from '../../support/store.ts';

const { admin, reader, config: base, stop } = await startStore();
after(stop);

const [rsa, ecdsa] = await Promise.all([labChain('RSA-2048'), labChain('ECDSA-P256')]);
const issue = (more: object = {}) => issueChain({ names: labNames, leaf: 'ECDSA-P256', ...more });
const [renewed, otherRoot] = await Promise.all([issue({ authority: ecdsa.authority }), issue()]);
const offer = (chain: Chain, { sendsIntermediate = true } = {}) => ({
  keyType: chain.keyType,
  sent: [chain.leafPem, ...(sendsIntermediate ? [chain.intermediatePem] : [])].map((pem) => new X509Certificate(pem)),
});

function edgeOf(name: string, edge: string, chain = ecdsa) {
  const config = { ...base, data_dir: scratchDir(), experiment: { ...base.experiment, name } };
  const self = {
    config,
    offers: {
      control: { certificates: [offer(rsa)], tls: {} },
      treatment: { certificates: [offer(rsa), offer(chain)], tls: {} },
    },
    serve: (next: Chain) => void (self.offers.treatment.certificates[1] = offer(next)),
    split: () => servedSplit(config, currentSplit(config), (arm) => describeOffer(self.offers[arm])),
    set: (percent: number) =>
      decideStage(config, { cause: 'set', percents: percentsWith(config, 'treatment', percent) }),
    async learn() {
      await syncStages(config, admin, 60_000);
      await learnClaims(config, reader, currentSplit(config).stage);
    },
    /** Sends a heartbeat, and gives its stage. */
    async beat({ isOlderRelease = false } = {}) {
      const split = self.split();
      const payload = JSON.stringify(split, (key, value) => (isOlderRelease && key === 'family' ? undefined : value));
      await admin.insert('events', [
        { time: new Date().toISOString(), edge, type: 'heartbeat', id: randomUUID(), payload },
      ]);
      return split.stage;
    },
  };
  noteConfiguredStage(config);
  return self;
}

test('a new key type, chain, root or TLS setting starts a stage; a routine renewal does not', async () => {
  const edge = edgeOf('kinds', 'a');
  const own = currentSplit(edge.config).stage;
  const stageWith = (certificates: object[], tls = {}) => {
    edge.offers.treatment = { certificates: certificates as any, tls };
    return edge.split().stage;
  };
  assert.equal(edge.split().stage, own);
  assert.equal(stageWith([offer(renewed), offer(rsa)]), own);
  const bare = { sendsIntermediate: false };
  const crossSigned = { ...offer(ecdsa), sent: [...offer(ecdsa).sent, new X509Certificate(otherRoot.intermediatePem)] };
  const changed = [
    stageWith([offer(rsa)]),
    stageWith([offer(rsa), offer(await issue({ leaf: 'ECDSA-P384', authority: ecdsa.authority }))]),
    stageWith([offer(rsa), offer(otherRoot)]),
    stageWith([offer(rsa), crossSigned]),
    stageWith([offer(rsa), offer(ecdsa)], { min_version: '1.3' }),
    stageWith([offer(rsa), offer(otherRoot, bare)]),
    stageWith([offer(rsa), offer(ecdsa, bare)]),
  ];
  assert.equal(new Set([own, ...changed]).size, 8);
  assert.equal(stageWith([offer(rsa), offer(renewed, bare)]), changed.at(-1));
  assert.equal(stageWith([offer(rsa), offer(ecdsa)]), own);
  assert.equal(decidedStage(edge.config), undefined, "the config's percent still applies");
  assert.equal(history(edge.config).filter(({ cause }) => cause === 'served').length, 7);
});

for (const how of ['config', 'manual']) {
  test(`under a ${how} split, edges that renew at different moments never share a stage`, async () => {
    const [a, b] = [edgeOf(how, 'a'), edgeOf(how, 'b')];
    if (how === 'manual') a.set(25);
    await a.learn();
    await b.learn();
    const old = await a.beat();
    assert.deepEqual([await b.beat(), old], [old, currentSplit(a.config).stage]);

    a.serve(otherRoot);
    const fresh = await a.beat();
    await a.learn();
    await b.learn();
    assert.notEqual(fresh, old);
    assert.equal(await b.beat(), old);
    assert.match((await readServings(admin, how)).waiting.join(), /do not serve the same in treatment/);

    b.serve(otherRoot);
    assert.equal(await b.beat(), fresh);
    const newcomer = edgeOf(how, 'c', otherRoot);
    await newcomer.learn();
    assert.equal(await newcomer.beat(), fresh);
    const servings = await readServings(admin, how);
    assert.deepEqual([servings.counts(old), servings.counts(fresh), servings.waiting], [false, true, []]);
    assert.deepEqual(servings.keyTypes('treatment'), ['ECDSA-P256', 'RSA-2048']);
    assert.match(servings.notes.join(), /Arm treatment serves .* left out/);
    const rows = await reader.rows<any>(
      'SELECT stage, cause, in_force FROM rollout_history WHERE experiment = {how:String} AND notEmpty(served) ORDER BY in_force',
      { how },
    );
    assert.deepEqual(rows, [
      { stage: fresh, cause: 'served', in_force: false },
      { stage: old, cause: how === 'manual' ? 'set' : 'config', in_force: true },
    ]);
  });
}

test('a stage that two edges begin with different chains is left by both, and never counts', async () => {
  const [a, b] = [edgeOf('race', 'a'), edgeOf('race', 'b', otherRoot)];
  const mixed = await a.beat();
  assert.equal(await b.beat(), mixed);
  await a.learn();
  await b.learn();
  const stages = [await a.beat(), await b.beat()];
  assert.equal(new Set([mixed, ...stages]).size, 3);
  a.serve(otherRoot);
  assert.equal(await a.beat(), stages[1]);
  assert.deepEqual([mixed, ...stages].map((await readServings(admin, 'race')).counts), [false, false, true]);
});

test('evidence outlasts a pause at 0%, but not a change that was made during it', async () => {
  const edge = edgeOf('pause', 'a');
  const first = await edge.beat();
  const parked = edge.set(0).stage;
  edge.serve(otherRoot);
  assert.equal(await edge.beat(), parked);
  assert.equal((await readServings(admin, 'pause')).counts(first), true);
  const second = edge.set(5).stage;
  assert.equal(await edge.beat(), second);
  assert.deepEqual([first, second].map((await readServings(admin, 'pause')).counts), [false, true]);
});

test("an earlier release's stages count until what is served changes", async () => {
  const unannounced = 7;
  const counts = async () => (await readServings(admin, 'upgrade')).counts(unannounced);
  assert.equal(await counts(), true);
  const edge = edgeOf('upgrade', 'a');
  await edge.beat();
  assert.equal(await counts(), true);
  edge.serve(otherRoot);
  await edge.beat();
  assert.equal(await counts(), false);
});

test('evidence outlasts an upgrade, edge by edge, and a sibling intermediate, in the verdict and in the queries', async () => {
  const root = await newRoot('Turns');
  const [one, sibling] = [
    await issue({ authority: await root.issuer() }),
    await issue({ authority: await root.issuer() }),
  ];
  const [a, b] = [edgeOf('turns', 'a', one), edgeOf('turns', 'b', one)];
  const first = await a.beat({ isOlderRelease: true });
  async function assertCounts(expected: boolean) {
    const { counts, waiting } = await readServings(admin, 'turns');
    const [{ is_present }] = await reader.rows<any>(
      "SELECT is_present FROM compared_stages_in(experiment = 'turns', from = '2000-01-01', to = '2200-01-01') WHERE stage = {first:UInt64}",
      { first },
    );
    assert.deepEqual([counts(first), is_present, waiting], [expected, expected, []]);
  }
  assert.deepEqual([await a.beat(), await b.beat({ isOlderRelease: true })], [first, first]);
  await assertCounts(true);
  for (const [chain, counts] of [
    [sibling, true],
    [otherRoot, false],
  ] as const) {
    for (const edge of [a, b]) edge.serve(chain);
    assert.equal(await a.beat(), await b.beat());
    await assertCounts(counts);
  }
});
