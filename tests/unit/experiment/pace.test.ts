// A simulated site of 20,000 clients a day, looked at once an hour.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { undecided } from '../../../experiment/verdict/rollout-status.ts';
import { rolloutSchema } from '../../../model/config/rollout.ts';
import { modelSite } from '../../support/model-site.ts';
import { defaults as settings, evidenceOf, evidenceByMinute, verdictOn } from '../../support/simulation.ts';

const [hour, day, perHour] = [3_600_000, 86_400_000, 833];

/** The verdict when each stage has lasted its share of `hours`. */
function verdictAt(seen: ReturnType<typeof evidenceOf>, hours: number[], rollout: object, more: object = {}) {
  const nowMs = hour * hours.reduce((sum, own) => sum + own, 0);
  let toMs = 0;
  const stages = seen.stages.map((stage, index) => ({ ...stage, fromMs: toMs, toMs: (toMs += hours[index] * hour) }));
  const evidence = { ...seen, nowMs, stages, edges: [{ ...seen.edges[0], lastSeenMs: nowMs }] };
  const status = { ...undecided, plan: rolloutSchema.parse(rollout), ...more };
  return verdictOn(evidence, settings, { status });
}

function after(percent: number, hours: number, rollout: object, more: object = {}, clients = perHour * hours) {
  const [{ evidence }] = evidenceByMinute({ steps: [{ percent, minutes: 1, visitsPerMinute: clients }] }, 1, modelSite);
  return verdictAt(evidence, [hours], rollout, more);
}

/** Two hours at 0%, and then whatever the pace allows, until it goes past 50% or has had `mostHours` in one stage. */
function ramp(seed: number, site: object = {}, mostHours = 60) {
  const steps = [0, 1, 5, 25, 50].map((percent) => ({ percent, minutes: mostHours, visitsPerMinute: perHour }));
  const hours: number[] = [];
  let promisedMs: number;
  for (const { evidence } of evidenceByMinute({ ...site, steps }, seed, modelSite)) {
    const at = evidence.stages.length - 1;
    hours[at] = (hours[at] ?? 0) + 1;
    const { pace, decision } = verdictAt(evidence, hours, { pace: 'risk' });
    if (at === 0) promisedMs = pace.forecast.risk.stages.slice(0, 4).reduce((sum, { ms }) => sum + ms, 0);
    if (decision === 'rollback' || hours[at] === mostHours) break;
    if (!pace.ready || hours[0] < 2) continue;
    if (at === 4) return { tookMs: hour * hours.slice(1).reduce((sum, own) => sum + own), promisedMs, decision };
    steps[at].minutes = 0;
  }
  return undefined;
}

test('at pace risk a healthy site is past 50% within a day, on the full margins, about when the plan said', () => {
  const runs = [1, 2, 3, 4, 5].map((seed) => ramp(seed)!);
  assert.deepEqual(new Set(runs.map(({ decision }) => decision)), new Set(['advance']));
  const middle = (values: number[]) => values.sort((a, b) => a - b)[2];
  const [tookMs, promisedMs] = [middle(runs.map((run) => run.tookMs)), middle(runs.map((run) => run.promisedMs))];
  assert.ok(tookMs < day && tookMs < 2 * promisedMs && promisedMs < 2 * tookMs, `${tookMs} ms, not ${promisedMs}`);
});

test('harm at twice the margin does not get past 50%', () => {
  for (const seed of [1, 2]) assert.equal(ramp(seed, { extraFailures: 0.01 }, 30), undefined);
});

test('a wait of days is given in days, never as the minutes that the minimum time has left', () => {
  const { pace, reasons, more_clients_needed, more_time_needed_ms } = after(1, 23, { pace: 'strict', min_time: '1d' });
  assert.deepEqual([pace.rule, pace.ready, pace.clients_per_day], ['strict', false, 20_000]);
  assert.match(
    pace.reasons.join(),
    /^The step to 5% needs about [\d,]+ more clients.* days at 20,000 new clients a day\.$/,
  );
  assert.equal(pace.wait_ms, Math.ceil((more_clients_needed / 20_000) * day));
  assert.equal(more_time_needed_ms, pace.wait_ms);
  assert.match(reasons.at(-1), /20,000 new clients a day.* \d+ days/);
});

test('risk opens a small stage while the decision is still wait, and strict does not', () => {
  const [risk, strict] = ['risk', 'strict'].map((pace) => after(1, 12, { pace }));
  assert.deepEqual([risk.decision, risk.pace.ready, risk.pace.next_percent], ['wait', true, 5]);
  assert.deepEqual([risk.rollout.state, risk.rollout.next.command], ['advancing', 'firstflight rollout set 5']);
  assert.deepEqual([strict.pace.ready, strict.rollout.state], [false, 'waiting']);
  assert.equal(after(1, 12, { pace: 'risk', stages: [1, 60] }).pace.ready, false);
});

test('with hardly any traffic it gives no time at all', () => {
  const { pace } = after(1, 0.05, {}, {}, 5);
  assert.deepEqual([pace.ready, pace.wait_ms, pace.clients_per_day, pace.forecast.risk.ms], [false, null, null, null]);
  assert.doesNotMatch(pace.reasons.join(), /\d min/);
});

test("a stage's own minimums hold whatever the evidence, also at a percent that was set by hand above it", () => {
  const paceWith = (step: object) => after(50, 24, { stages: [{ percent: 40, ...step }, 95] }, {}, 30_000).pace;
  assert.deepEqual([paceWith({}).ready, paceWith({}).next_percent], [true, 95]);
  const timed = paceWith({ min_time: '25h' });
  assert.deepEqual([timed.reasons, timed.wait_ms], [['This stage has 60 min left of its minimum time.'], hour]);
  const counted = paceWith({ min_clients: 30_000 });
  assert.ok(!counted.ready && Math.abs(counted.wait_ms / day - 1) < 0.05, JSON.stringify(counted.reasons));
});

test('a decision that no edge has reported yet is not ready, whatever the stage before it showed', () => {
  const inForce = { stage: 2e15, last_abort: 0, cause: 'set', time: new Date(0).toISOString() };
  const { pace, rollout } = after(
    50,
    24,
    {},
    { inForce: { ...inForce, percents: { control: 5, treatment: 95 } } },
    30_000,
  );
  assert.deepEqual([pace.ready, pace.wait_ms, rollout.state], [false, null, 'waiting']);
});
