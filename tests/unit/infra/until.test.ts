import assert from 'node:assert/strict';
import { test } from 'node:test';
import { until } from '../../../infra/host/until.ts';

test('gives the first answer, even one that is zero', async () => {
  const answers = [undefined, false, null, 0, 1];
  assert.equal(await until(() => answers.shift(), { withinMs: 600_000, everyMs: 1 }), 0);
});

test('tries once when there is no time, and not again after an abort', async () => {
  let tries = 0;
  const attempt = () => void tries++;
  assert.equal(await until(attempt, { withinMs: 0 }), undefined);
  assert.equal(await until(attempt, { withinMs: 600_000, signal: AbortSignal.abort() }), undefined);
  assert.equal(tries, 2);
});
