import assert from 'node:assert/strict';
import { test } from 'node:test';
import { rolloutSchema } from '../../../model/config/rollout.ts';
import { parseYaml } from '../../../model/yaml.ts';

const parse = (text: string) => parseYaml('firstflight.yaml', text, rolloutSchema);

test('by default the guard is on, the pace is risk and the stages end at 95; strict asks a stage for more clients', () => {
  const { stages, pace, guard, min_clients } = rolloutSchema.parse({});
  assert.deepEqual(
    [stages.map(({ percent }) => percent), pace, guard, min_clients],
    [[1, 5, 25, 50, 95], 'risk', true, 20],
  );
  assert.deepEqual([parse('pace: strict').min_clients, parse('{pace: risk, min_clients: 7}').min_clients], [100, 7]);
});

test('the guard checks every 10 s, or as often as the controller, unless it has an interval of its own', () => {
  const texts = ['{}', 'interval: 2s', 'interval: 1h', '{interval: 2s, guard_interval: 1m}'];
  assert.deepEqual(
    texts.map((text) => parse(text).guard_interval),
    [10_000, 2000, 10_000, 60_000],
  );
  assert.throws(() => parse('guard_interval: 5m'), /guard_interval.*between 1s and 1m/);
});

for (const [text, message] of [
  ['stages: [5, 1]', /must be above 5/],
  ['stages: [0, 1]', /must be above 0/],
  ['stages: []', /at least one/],
  ['stages: [0.005]', /steps of 0.01/],
  ['stages: [{percent: 5, min_tme: 1h}]', /min_tme/],
  ['min_time: 60', /duration with its unit/],
  ['min_clients: -1', /whole number/],
  ['pace: fast', /risk.*strict/],
  ['{pace: risk, stages: [95]}', /at most 50 with pace: risk/],
  ['guard: maybe', /true or false/],
  ['interval: 0', /between 1s and 1h/],
  ['webhook: {}', /exactly one of url and url_env/],
] as const) {
  test(`refuses ${text}`, () => assert.throws(() => parse(text), message));
}
