// Two Envoys that a team runs itself share one store. Real clients are the witnesses of the verdict and the guard.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { eventually } from '../../support/basics.ts';
import { issueChain, labNames, writeChain } from '../../support/certs.ts';
import { crowdAt, freePort, ordinaryKinds } from '../../support/rollout.ts';
import { runUp } from '../../support/stack.ts';
import { answering, runEnvoy, socketAt, teamFolder, tlsSocket } from '../../support/team-envoy.ts';

test('attached edges give a verdict, and the guard takes both back after a bad renewal on one', async (t) => {
  const stops = [];
  t.after(async () => {
    for (const stop of stops.reverse()) await stop();
  });
  async function startEdge(name: string, overrides: object, options: object) {
    const port = await freePort();
    const filter_chains = [{ transport_socket: tlsSocket(), filters: [answering('ok')] }];
    const team = await teamFolder(
      { static_resources: { listeners: [{ address: socketAt(port), filter_chains }] } },
      { edge: { name }, ...overrides },
    );
    await team.attach();
    stops.push((await runEnvoy(team.dir, 'attached.yaml')).stop);
    const up = await runUp(team, options);
    stops.push(up.stop);
    const site = { ...team, endpoints: { edge: `127.0.0.1:${port}` } };
    const turnedAway = async (visitors: number, firstVisitor: number) =>
      (await crowdAt(site, { kinds: ordinaryKinds.slice(0, 1), visitors, firstVisitor })).desktop.turnedAway;
    return { ...up, turnedAway };
  }
  const listen = `127.0.0.1:${await freePort()}`;
  const margins = { failed_handshakes: 15, no_request: 15, tail_latency: 100, tail_latency_floor: '5s' };
  const a = await startEdge(
    'a',
    { store: { listen }, verdict: { margins }, rollout: { guard: true } },
    { only: 'store,collector,edge' },
  );
  const env = { PASSWORD: readFileSync(join(a.dir, '.firstflight/secrets/store-admin'), 'utf8').trim() };
  const store = { url: `http://${listen}`, user: 'admin', password_env: 'PASSWORD' };
  const b = await startEdge('b', { store }, { only: 'collector,edge', env });
  const bothAt = (percent: number) =>
    eventually(async () => {
      for (const edge of [a, b]) assert.equal((await edge.status()).edge.split.percents.treatment, percent);
    });
  assert.equal((await a.cli(['rollout', 'set', '60'])).code, 0);
  await bothAt(60);

  assert.deepEqual([await a.turnedAway(400, 0), await b.turnedAway(400, 400)], [0, 0]);
  await eventually(async () => {
    const { decision, reasons, comparisons } = JSON.parse((await a.cli(['verdict', '--json'])).stdout);
    assert.equal(decision, 'advance', reasons.join('\n'));
    assert.equal(comparisons[0].clients.control + comparisons[0].clients.treatment, 800);
  });

  // The visitors go on trusting the root that they knew.
  const { fullchainPem, keyPem } = await issueChain({ names: labNames, leaf: 'ECDSA-P256' });
  const rootPem = readFileSync(join(b.dir, 'ecdsa/root.pem'), 'utf8');
  writeChain(join(b.dir, 'ecdsa'), { fullchainPem, keyPem, rootPem } as any);
  let seen = 800;
  await eventually(async () => assert.ok((await b.turnedAway(80, (seen += 80))) > 30));
  await bothAt(0);
  assert.deepEqual([await a.turnedAway(40, 20_000), await b.turnedAway(40, 21_000)], [0, 0]);
});
