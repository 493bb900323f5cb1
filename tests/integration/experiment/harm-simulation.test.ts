// A simulated site through the real SQL. Its spans, its intervals and the change detector's sample must be those that
// the benchmark keeps in memory, which is what lets the benchmark's runs speak for the product.
import assert from 'node:assert/strict';
import { after, test } from 'node:test';
import type { SampleCell } from '../../../experiment/verdict/recent/periods.ts';
import { readSample } from '../../../experiment/verdict/recent/sample.ts';
import { refreshSpans } from '../../../queries/rollups/build.ts';
import { refreshOptions } from '../../../queries/rollups/options.ts';
import { readSpans, type Span } from '../../../queries/rollups/spans.ts';
import { runBreak, runHealthy } from '../../support/harm/runs.ts';
import { samplerOf } from '../../support/harm/sampler.ts';
import { countBefore, fingerprints, liveOut, type Visit } from '../../support/harm/site.ts';
import { rollupsOf } from '../../support/harm/spans.ts';
import { claimsDifference, verdictOn } from '../../support/simulation.ts';
import { heartbeat } from '../../support/traffic.ts';
import { assertAlike, chrome, startVerdictStore } from '../../support/verdict.ts';
import { edgeNames } from '../../support/visitors.ts';

const failures = {
  rejected: ['certificate', 'certificate rejected: unknown authority'],
  unmatched: ['negotiation', 'no shared cipher'],
  hung_up: ['certificate', 'hung up after the certificate'],
  stalled: ['timeout', 'timeout'],
};

function rowOf(visit: Visit) {
  const { ms, stage, outcome, client, treated, failed, resumed, us, networkUs, draw } = visit;
  const [failure_kind = null, failure_reason = null] = failures[outcome] ?? [];
  return {
    time: new Date(ms).toISOString(),
    connection_id: `00000000-0000-4000-8000-${draw.toString(16).padStart(12, '0')}`,
    edge: edgeNames[client.edge],
    stage,
    arm: treated ? 'treatment' : 'control',
    source: 'visitor',
    client_id: client.index * 2 ** 30 + client.hash,
    ...{ outcome: failed ? 'failed' : 'ok', failure_kind, failure_reason, had_request: outcome === 'served' },
    ...{ handshake_us: failed ? null : us, resumed: failed ? null : resumed, first_rtt_us: networkUs },
    ja4: fingerprints[visit.fingerprint],
    second_chance: visit.secondChance,
    user_agent: outcome === 'served' ? chrome : null,
  };
}

const inOrder = (cells: readonly SampleCell[]) =>
  cells
    .map((cell) =>
      [
        cell.slice,
        cell.stage,
        cell.arm,
        cell.edge,
        cell.network,
        cell.fingerprint,
        cell.outcomeCode,
        cell.historyCode,
        cell.visits,
        cell.clients,
      ].join(),
    )
    .sort();
const cuts = (spans: readonly Span[]) =>
  spans.map(({ stage, kind, starts, ends }) => [stage, kind, starts, ends].join()).sort();

test('with scanners and an outage, the store cuts, sums up and samples as the simulation does, and finds nothing', async () => {
  const { admin, config, stop, experimentNamed } = await startVerdictStore({ margins: {} });
  after(stop);
  const [experiment, recordsPerSpan, most] = ['life', 4000, 3000];
  const { insert, verdict } = experimentNamed(experiment);
  const beganMs = 60_000 * Math.floor(Date.now() / 60_000 - 125);
  const stages = [
    { percent: 50, minutes: 100 },
    { percent: 95, minutes: 20 },
  ];
  const site = liveOut({ stages, visitsPerMinute: 50, outages: 1, scans: 4 }, 3, beganMs);
  const rollups = rollupsOf(site, recordsPerSpan);
  for (const { stage, percents, fromMs } of site.stages)
    await heartbeat(admin, stage, percents, { name: experiment, time: new Date(fromMs) });

  let delivered = 0;
  for (const minutes of [20, 60, 90, 120]) {
    const untilMs = beganMs + minutes * 60_000;
    await insert(site.visits.slice(delivered, (delivered = countBefore(site, untilMs))).map(rowOf));
    await refreshSpans(admin, { ...refreshOptions(admin, config, false), experiment, recordsPerSpan });
    rollups.build(untilMs, Date.now());
    assert.deepEqual(cuts(await readSpans(admin, experiment)), cuts(rollups.spans()));
  }
  assert.deepEqual(new Set(rollups.spans().map(({ kind }) => kind)), new Set(['whole', 'piece', 'open']));

  const stored = await verdict();
  const [found, expected] = [stored, verdictOn(rollups.evidence())].map(({ comparisons: [{ overall }] }) => {
    const { clients, speed, latency, guardrails } = overall;
    return { clients, speed, latency, failed: (guardrails.failed_handshakes as any).unadjusted_change };
  });
  assertAlike(found, expected, 'overall');
  assert.equal(claimsDifference(stored), false, stored.reasons.join('\n'));

  const sample = await readSample(admin, { experiment, most, fromMs: 0, toMs: Date.now(), deliveries: [] }, {});
  const simulated = samplerOf(site, most).sampleAt(delivered);
  assert.ok(sample.past.length > 2);
  assert.deepEqual([sample.recent, ...sample.past].map(inOrder), [simulated.recent, ...simulated.past].map(inOrder));
});

test('a healthy site with scans and outages is rolled back at no check, and a scan holds it only briefly', () => {
  // 300 visits a day, most of them at 95% and 100%, where control can say least.
  const stages = [50, 95, 100].map((percent) => ({ percent, minutes: 1440 }));
  for (const seed of [1, 2]) {
    const run = runHealthy({ stages, visitsPerMinute: 0.2, outages: 2, scans: 4, hasRelease: true }, seed);
    assert.ok(run.verdicts > 700 && run.quickChecks > run.verdicts);
    assert.deepEqual([run.rollback, run.claim, run.invalid], [undefined, false, false]);
    assert.ok(run.longestHoldMs < 6 * 3_600_000, `${run.longestHoldMs}`);
  }
});

test('at 50%, 95% and 100%, a total break is rolled back within 30 clients, and one of 3% of a JA4 within 100', () => {
  for (const percent of [50, 95, 100]) {
    for (const trial of [
      { visitsPerMinute: 20, most: 30, retrying: 0 },
      { visitsPerMinute: 500, most: 100, retrying: 0.7, share: 0.03 },
    ]) {
      for (const outcome of ['rejected', 'hung_up'] as const) {
        const run = runBreak({ ...trial, percent, outcome }, 1);
        const what = JSON.stringify({ percent, outcome, trial });
        assert.deepEqual([run.outcome, run.retried > 0, run.lockedOut], ['rollback', trial.retrying > 0, 0], what);
      }
    }
  }
});
