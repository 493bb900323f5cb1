import assert from 'node:assert/strict';
import { test } from 'node:test';
import { formatVerdict } from '../../../experiment/verdict/format.ts';
import { verdictSchema } from '../../../model/config/verdict.ts';
import type { Evidence } from '../../../queries/comparison/evidence.ts';
import * as simulation from '../../support/simulation.ts';

const { claimsDifference, coversLatency, decisionOn, evidenceOf, evidenceByMinute, namesRareFamily, verdictOn } =
  simulation;
const steady = (percent: number, minutes: number, visitsPerMinute: number) => [{ percent, minutes, visitsPerMinute }];
const healthy = evidenceOf({ steps: steady(50, 6, 15_000), factor: 0.9 });
const seeds = (count: number) => Array.from({ length: count }, (_, seed) => seed);
const minute = 60_000;

function withStage(evidence: Evidence, change: object): Evidence {
  return { ...evidence, stages: evidence.stages.map((stage) => ({ ...stage, ...change })) };
}

test('a harmless gain advances, and is reported', () => {
  const verdict = verdictOn(healthy);
  assert.equal(verdict.decision, 'advance');
  assert.match(verdict.reasons[1], /median full handshake is [\d.]+ ms faster in treatment/);
  assert.deepEqual(verdict.who_breaks, []);
  assert.match(formatVerdict(verdict), /full, p50 .* faster\n/);
});

test('too little data waits, gives no numbers for the tails, and forecasts what is lacking', () => {
  const scenario = { steps: steady(50, 300, 500) };
  let forecast: number | undefined;
  for (const { evidence } of evidenceByMinute(scenario, 5)) {
    const verdict = verdictOn(evidence);
    const clients = evidence.clients.control + evidence.clients.treatment;
    if (clients < 1000) assert.equal(verdict.comparisons[0].overall.latency.full.p99.kind, 'no_answer');
    if (clients < 3000) assert.equal(verdict.decision, 'wait');
    else forecast ??= clients + verdict.more_clients_needed!;
    if (verdict.decision === 'wait') assert.match(verdict.reasons[0], /That takes about [\d,]+ more clients/);
    else return assert.ok(clients > forecast! / 4 && clients < forecast! * 4, `${clients} against ${forecast}`);
  }
  assert.fail('it never advanced');
});

test('a slower tail rolls back, unless it is within the floor', () => {
  const slower = evidenceOf({ steps: steady(50, 4, 10_000), factor: 1.6 });
  assert.match(verdictOn(slower).reasons[0], /^Tail latency \(p95\): .* is beyond the margin/);
  const lenient = verdictSchema.parse({
    margins: { tail_latency_floor: '5s', failed_handshakes: '3%', no_request: 5 },
  });
  assert.equal(verdictOn(slower, lenient).decision, 'advance');
});

test('a wrong split is invalid, but harm outranks it', () => {
  const percents = { control: 55, treatment: 45 };
  const verdict = verdictOn(withStage(healthy, { percents }));
  assert.equal(verdict.decision, 'invalid');
  assert.match(verdict.reasons[0], /not the intended one \(treatment 45%\)/);
  assert.equal(verdictOn(withStage(healthy, { percents: { control: 100, treatment: 0 } })).decision, 'invalid');
  assert.equal(verdictOn(withStage(healthy, { percents: undefined })).decision, 'wait');
  const broken = evidenceOf({ steps: steady(50, 2, 5000), rareBreaks: 'fails' });
  assert.equal(verdictOn(withStage(broken, { percents })).decision, 'rollback');
});

test('a silent edge holds the decision until it is retired, stopped or forgotten', () => {
  const decisionWith = (silentMs: number, stopped = false, settings = {}) => {
    const edges = [...healthy.edges, { edge: 'edge-2', lastSeenMs: -silentMs, stopped }];
    return verdictOn({ ...healthy, edges }, verdictSchema.parse(settings));
  };
  assert.equal(decisionWith(minute).decision, 'advance');
  assert.equal(decisionWith(3 * minute).decision, 'wait');
  assert.match(decisionWith(3 * minute).reasons[0], /edge edge-2 is stale: nothing has arrived for 3 min/);
  assert.equal(decisionWith(3 * minute, true).decision, 'advance');
  assert.equal(decisionWith(3 * minute, false, { retired_edges: ['edge-2'] }).decision, 'advance');
  assert.equal(decisionWith(400 * minute).decision, 'advance');
  assert.equal(verdictOn({ ...healthy, nowMs: 400 * minute }).decision, 'wait');
  assert.equal(verdictOn({ ...healthy, rollupLagMs: 3 * minute }).decision, 'wait');
});

test('a split with one arm never advances by itself, and adds nothing to earlier stages', () => {
  for (const percent of [0, 100])
    assert.equal(verdictOn(evidenceOf({ steps: steady(percent, 1, 5000) })).decision, 'wait');
  const before = verdictOn(evidenceOf({ steps: steady(50, 1, 5000) }));
  const after = verdictOn(evidenceOf({ steps: [...steady(50, 1, 5000), ...steady(100, 1, 5000)] }));
  assert.deepEqual(after.comparisons[0].overall, before.comparisons[0].overall);
  assert.equal(after.more_clients_needed, null);
  assert.match(after.reasons.at(-1)!, /With control at 0%, waiting adds no evidence/);
});

test('harm in the newest stage is not drowned by the stages before it', () => {
  const late = evidenceOf({ steps: steady(50, 1, 3000), extraFailures: 0.1 }, 9);
  const second = <T extends { stage: number }>(parts: readonly T[]) => parts.map((part) => ({ ...part, stage: 2 }));
  const { stages, timings, outcomes } = healthy;
  const verdict = verdictOn({
    ...healthy,
    stages: [...stages, ...second(late.stages)],
    timings: [...timings, ...second(late.timings)],
    outcomes: [...outcomes, ...second(late.outcomes)],
  });
  assert.notEqual(verdict.comparisons[0].overall.guardrails.failed_handshakes.kind, 'harm');
  assert.match(verdict.reasons[0], /^Failed handshakes in the newest stage/);
});

test('settings that no data could satisfy are refused', () => {
  for (const bad of [
    { margins: { no_request: 0 } },
    { confidence: 0.95 },
    { stale_after: '1s' },
    { stale_after: '7h' },
  ]) {
    assert.equal(verdictSchema.safeParse(bad).success, false, JSON.stringify(bad));
  }
});

const everAny = (
  scenario: Parameters<typeof evidenceByMinute>[0],
  seed: number,
  event: (verdict: ReturnType<typeof decisionOn>) => boolean,
) => evidenceByMinute(scenario, seed).some(({ evidence }) => event(decisionOn(evidence)));
const quickRamp = [1, 5, 25, 50, 95].flatMap((percent) => steady(percent, 3, 800));

test('simulated A/A runs raise no more than one false alarm in twenty', () => {
  assert.ok(seeds(20).filter((seed) => everAny({ steps: quickRamp }, seed, claimsDifference)).length <= 1);
});

test('simulated intervals cover a known effect at every check, and not a wrong one', () => {
  const scenario = { steps: quickRamp, factor: 0.8 };
  assert.ok(
    seeds(20).filter((seed) => everAny(scenario, seed, (verdict) => !coversLatency(verdict, scenario))).length <= 1,
  );
  assert.ok(everAny(scenario, 0, (verdict) => !coversLatency(verdict, { ...scenario, factor: 1 })));
});

for (const rareBreaks of ['fails', 'hangs up'] as const) {
  test(`a simulated family of 1% that ${rareBreaks} is named before 50 of its clients are hurt`, () => {
    for (const seed of seeds(10)) {
      const all = evidenceByMinute({ steps: steady(25, 30, 1000), rareBreaks }, seed);
      const first = all.find(({ evidence }) => decisionOn(evidence).decision !== 'wait')!;
      assert.ok(namesRareFamily(verdictOn(first.evidence)) && first.hurt < 50, `seed ${seed}: ${first.hurt} hurt`);
    }
  });
}
