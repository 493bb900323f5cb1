// Simulated visitors through the real SQL. Each check must also give what the in-memory cells give, which is what lets
// the benchmark's thousand runs speak for the product.
import assert from 'node:assert/strict';
import { after, test } from 'node:test';
import { computeVerdict } from '../../../experiment/verdict/compute.ts';
import type { Verdict } from '../../../model/verdict.ts';
import { nameClients } from '../../../store/naming/clients.ts';
import {
  claimsDifference,
  coversLatency,
  evidenceByMinute,
  namesRareFamily,
  verdictOn,
} from '../../support/simulation.ts';
import { startStore } from '../../support/store.ts';
import { heartbeat } from '../../support/traffic.ts';
import { assertAlike } from '../../support/verdict.ts';
import { type Connection, edgeNames, families, type Scenario, visitors } from '../../support/visitors.ts';

const { admin, config, stop } = await startStore();
after(stop);

const agents = [
  'Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/156.0.0.0 Safari/537.36',
  'Mozilla/5.0 (iPhone; CPU iPhone OS 18_5 like Mac OS X) AppleWebKit/605.1.15 (KHTML, like Gecko) Version/18.5 Mobile/15E148 Safari/604.1',
  'Mozilla/5.0 (X11; Linux x86_64; rv:153.0) Gecko/20100101 Firefox/153.0',
  'Mozilla/5.0 (Linux; Android 10; K) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/120.0.0.0 Mobile Safari/537.36 OPR/80.0.0.0',
];

/** Without the counts of distinct clients, which only the store can make. */
const findings = ({ decision, more_clients_needed, comparisons: [{ overall, segments }] }: Verdict) => ({
  decision,
  more_clients_needed,
  overall,
  segments,
});

async function* storedVerdicts(experiment: string, scenario: Scenario, seed: number) {
  const rows: object[] = [];
  let time = Date.now() - 60_000;
  const record = (
    { client, family, treated, failed, silent, resumed, us, networkUs, draw }: Connection,
    stage: number,
  ) => {
    const asked = !failed && !silent;
    rows.push({
      time: new Date(time++).toISOString(),
      connection_id: `00000000-0000-4000-8000-${draw.toString(16).padStart(12, '0')}`,
      edge: edgeNames[client.edge],
      experiment,
      stage,
      arm: treated ? 'treatment' : 'control',
      source: 'visitor',
      client_id: client.index * 2 ** 30 + client.hash,
      outcome: failed ? 'failed' : 'ok',
      had_request: asked,
      handshake_us: failed ? null : us,
      resumed: failed ? null : resumed,
      ja4: families[family].ja4,
      first_rtt_us: networkUs,
      user_agent: asked ? agents[family] : null,
    });
  };
  const inMemory = evidenceByMinute(scenario, seed);
  for (const { stage, percents } of visitors(scenario, seed, record)) {
    await admin.insert('connections', rows.splice(0));
    for (const edge of edgeNames)
      await heartbeat(admin, stage, percents, { name: experiment, edge, time: new Date(time) });
    await nameClients(admin);
    const verdict = await computeVerdict(
      admin,
      { ...config, verdict: { ...config.verdict, stale_after: 3e6 } },
      { experiment },
    );
    const { evidence, hurt } = inMemory.next().value;
    assertAlike(findings(verdict), findings(verdictOn(evidence)), `${experiment}, stage ${stage}`);
    yield { verdict, hurt };
  }
}

const ramp = (percents: number[], minutes: number, visitsPerMinute: number) =>
  percents.map((percent) => ({ percent, minutes, visitsPerMinute }));

test('A/A runs on the default ramp claim no difference', async () => {
  for (const seed of [1, 2]) {
    for await (const { verdict } of storedVerdicts(`aa-${seed}`, { steps: ramp([1, 5, 25, 50, 95], 1, 2500) }, seed)) {
      assert.equal(claimsDifference(verdict), false);
    }
  }
});

test('intervals cover a known effect, and find it', async () => {
  const scenario = { steps: ramp([25, 50], 2, 2500), factor: 0.75 };
  const all = await Array.fromAsync(storedVerdicts('effect', scenario, 3));
  assert.ok(all.every(({ verdict }) => coversLatency(verdict, scenario)));
  assert.ok(claimsDifference(all.at(-1)!.verdict));
});

test('a family of 1% that always fails is rolled back and named before 50 of its clients are hurt', async () => {
  for await (const { verdict, hurt } of storedVerdicts(
    'broken',
    { steps: ramp([5, 25], 3, 2500), rareBreaks: 'fails' },
    4,
  )) {
    if (verdict.decision === 'wait') continue;
    assert.ok(namesRareFamily(verdict), verdict.reasons.join('\n'));
    assert.equal(verdict.who_breaks[0].treatment.affected_clients, hurt);
    return assert.ok(hurt < 50);
  }
  assert.fail('it never rolled back');
});
