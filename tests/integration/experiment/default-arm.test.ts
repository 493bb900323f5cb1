import assert from 'node:assert/strict';
import { after, test } from 'node:test';
import { movingArm } from '../../../experiment/stages/stages.ts';
import { computeVerdict } from '../../../experiment/verdict/compute.ts';
import { scopeOf } from '../../../queries/scope-options.ts';
import { startStore } from '../../support/store.ts';
import { heartbeat } from '../../support/traffic.ts';
import { crowd } from '../../support/verdict.ts';

const { admin, config: written, stop } = await startStore();
after(stop);

const { control, treatment } = written.experiment.arms;
const arms = { control, pq: { ...treatment, percent: 25 }, treatment: { ...treatment, percent: 25 } };
const config = { ...written, experiment: { ...written.experiment, arms } };
const rowsOf = (arm: string, count: number) => crowd(arm, count, { arm, experiment: config.experiment.name });
await admin.insert('connections', [...rowsOf('control', 40), ...rowsOf('pq', 20), ...rowsOf('treatment', 20)]);
await heartbeat(admin, 1, { control: 50, pq: 25, treatment: 25 });

for (const [named, meant] of [
  [undefined, 'treatment'],
  ['pq', 'pq'],
]) {
  test(`with arms control, pq and treatment and rollout.arm ${named}, everything means ${meant}`, async () => {
    const own = { ...config, rollout: { ...config.rollout, arm: named } };
    const { comparisons } = await computeVerdict(admin, own);
    assert.equal(comparisons.length, 2);
    // Queries and charts both take their arm from the scope.
    assert.deepEqual([movingArm(own), comparisons[0].arm, scopeOf(own, {}).arm], [meant, meant, meant]);
  });
}
