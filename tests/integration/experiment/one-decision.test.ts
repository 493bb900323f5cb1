// The command line, the API and /metrics all show the one decision, whatever overrules healthy data.
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { after, test } from 'node:test';
import { webMetrics } from '../../../app/web/metrics.ts';
import { eventually } from '../../support/basics.ts';
import { serveDashboard } from '../../support/pages.ts';
import { bothArms, crowd, startVerdictStore } from '../../support/verdict.ts';

const store = await startVerdictStore();
after(store.stop);

for (const [cause, state] of [
  ['abort', 'aborted'],
  ['set', 'set to 0%'],
] as const) {
  test(`once a healthy rollout is ${state}, nothing says advance`, async (t) => {
    const site = await serveDashboard(t, { admin: store.admin, reader: store.admin });
    const { config, admin, base } = site;
    const { cli } = store.experimentNamed(config.experiment.name);
    /** On a busy machine, a scrape can leave the verdict out. */
    const scraped = () =>
      eventually(
        async () => /firstflight_verdict\{.*decision="(\w+)".*\} 1/.exec(await webMetrics(config, admin)())![1],
      );
    async function answers() {
      const { code, stdout } = await cli('--json');
      const [api, gate] = await Promise.all([
        fetch(`${base}/api/decision`).then((reply) => reply.json() as any),
        fetch(`${base}/api/flagger/gate`, { method: 'POST' }),
      ]);
      return [code, JSON.parse(stdout).decision, api.decision, gate.status, await scraped()];
    }
    await (await site.decide(10, { treatment: 50 })).add(bothArms(600));
    assert.deepEqual(await answers(), [0, 'advance', 'advance', 200, 'advance']);
    await site.decide(0, { treatment: 0 }, { cause });
    assert.deepEqual(await answers(), [3, 'wait', 'wait', 409, 'wait']);
  });
}

test('an arm that almost never serves its own certificate is invalid, and one that often does is not', async () => {
  const { insert, verdict } = store.experimentNamed('hidden');
  const arm = (id: string, key_types: string[]) => ({ id, key_types, summary: id, has_clients: true });
  const arms = { control: arm('rsa', ['RSA-2048']), treatment: arm('both', ['RSA-2048', 'ECDSA-P256']) };
  const percents = { control: 50, treatment: 50 };
  const payload = JSON.stringify({ experiment: 'hidden', stage: 1, percents, served: { id: 'one', arms } });
  await store.admin.insert('events', [
    { time: new Date().toISOString(), edge: 'edge-1', type: 'heartbeat', id: randomUUID(), payload },
  ]);
  const served = (name: string, clients: number, cert_key: string) => [
    ...crowd(`${name} control`, clients, { arm: 'control', cert_key: 'RSA-2048' }),
    ...crowd(name, clients, { arm: 'treatment', cert_key }),
  ];
  await insert([...served('most', 590, 'RSA-2048'), ...served('few', 10, 'ECDSA-P256')]);
  const { decision, reasons } = await verdict();
  assert.equal(decision, 'invalid');
  assert.match(reasons[0], /almost never serves its own certificate: 10 of 600 clients got ECDSA-P256/);
  await insert(served('more', 200, 'ECDSA-P256'));
  assert.equal((await verdict()).decision, 'advance');
});
