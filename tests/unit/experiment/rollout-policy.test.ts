import assert from 'node:assert/strict';
import { test } from 'node:test';
import { type Standing, nextMove } from '../../../experiment/rollout/policy.ts';
import { rolloutSchema } from '../../../model/config/rollout.ts';
import { parseYaml } from '../../../model/yaml.ts';

const parse = (text: string) => parseYaml('firstflight.yaml', text, rolloutSchema);
const defaults = rolloutSchema.parse({});
const hour = 3_600_000;
const move = (percent: number, elapsedMs: number, evidence: Partial<Standing> = {}, plan = defaults) =>
  nextMove(
    plan,
    { percent, elapsedMs },
    { decision: 'advance', reasons: ['R.'], isFresh: true, clients: 100, ...evidence },
  );

test('the default ramp is 1, 5, 25, 50, 95, 100', () => {
  const seen = [0];
  for (let next = move(0, hour); next.kind === 'advance'; next = move(next.percent, hour)) seen.push(next.percent);
  assert.deepEqual(seen, [0, 1, 5, 25, 50, 95, 100]);
  assert.deepEqual(move(100, 0, { decision: 'wait' }), { kind: 'complete' });
});

test('advancing takes the verdict, the time and the clients together', () => {
  assert.deepEqual(move(5, hour - 600_000), {
    kind: 'wait',
    reasons: ['This stage has 10 min left of its minimum time.'],
  });
  assert.deepEqual(move(5, hour, { clients: 99 }), {
    kind: 'wait',
    reasons: ['This stage has had 99 of its minimum of 100 clients.'],
  });
  assert.deepEqual(move(5, hour, { decision: 'wait' }), { kind: 'wait', reasons: ['R.'] });
  assert.equal(move(5, hour, { decision: 'wait', reasons: [] }).kind, 'wait');
});

test('harm rolls back at once, even on stale data', () => {
  for (const percent of [1, 100]) {
    assert.equal(move(percent, 0, { decision: 'rollback', clients: 0, isFresh: false }).kind, 'rollback');
  }
});

test('invalid or stale data holds, also before the first stage', () => {
  for (const percent of [0, 25]) {
    assert.equal(move(percent, hour, { decision: 'invalid' }).kind, 'hold');
    assert.equal(move(percent, hour, { isFresh: false }).kind, 'hold');
  }
  assert.deepEqual(move(0, 0, { decision: 'wait', clients: 0 }), { kind: 'advance', percent: 1 });
});

test("a stage's own minimums also cover percents set by hand above it, and the last stage is watched", () => {
  const plan = parse('stages: [{percent: 0.5%, min_time: 1d, min_clients: 7}, 50]');
  assert.equal(move(3, 23 * hour, {}, plan).kind, 'wait');
  assert.deepEqual(move(3, 24 * hour, { clients: 7 }, plan), { kind: 'advance', percent: 50 });
  assert.equal(move(50, 0, {}, plan).kind, 'wait');
  assert.equal(move(50, hour, {}, plan).kind, 'complete');
});

for (const [text, message] of [
  ['stages: [5, 1]', /must be above 5/],
  ['stages: [0, 1]', /must be above 0/],
  ['stages: []', /at least one/],
  ['stages: [0.005]', /steps of 0.01/],
  ['stages: [{percent: 5, min_tme: 1h}]', /min_tme/],
  ['min_time: 60', /duration with its unit/],
  ['min_clients: -1', /whole number/],
  ['interval: 0', /between 1s and 1h/],
  ['webhook: {}', /exactly one of url and url_env/],
] as const) {
  test(`refuses ${text}`, () => assert.throws(() => parse(text), message));
}
