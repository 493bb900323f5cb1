// The guard's single rounds, against a real store. changed-chain.test.ts has it inside `up`.
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { after, mock, test } from 'node:test';
import { Guard } from '../../../experiment/rollout/guard.ts';
import { decidedStage } from '../../../experiment/stages/split-file.ts';
import { decideStage, percentsWith } from '../../../experiment/stages/stages.ts';
import { readDecidedStage } from '../../../experiment/stages/sync.ts';
import { recordsPerCheck } from '../../../experiment/verdict/recent/sample.ts';
import { StatementError } from '../../../store/client.ts';
import { scratchDir } from '../../support/basics.ts';
import { bothArms, crowd, failure, minutesAgo, startVerdictStore } from '../../support/verdict.ts';

const { admin, config: base, stop, experimentNamed } = await startVerdictStore();
after(stop);

const halves = { control: 50, treatment: 50 };

/** A site on its config's 50%, where 100 clients of treatment have just failed. */
async function harmedSite(name: string, rollout: object = {}, isHarmed = true) {
  const experiment = { ...base.experiment, name };
  const config = { ...base, data_dir: scratchDir(), experiment, rollout: { ...base.rollout, guard: true, ...rollout } };
  const said: string[] = [];
  const guard = new Guard({ config, env: {}, progress: (message) => void said.push(message) }, admin);
  const beat = (stage: number, percents: object, ago: number, more: object = {}) => {
    const payload = JSON.stringify({ experiment: name, stage, percents, ...more });
    return admin.insert('events', [
      { time: minutesAgo(ago), edge: 'edge-1', type: 'heartbeat', id: randomUUID(), payload },
    ]);
  };
  await beat(1, halves, 0.8);
  await experimentNamed(name).insert([
    ...bothArms(200, { time: minutesAgo(10) }),
    ...crowd('well', 100, { arm: 'control' }),
    ...crowd('hurt', isHarmed ? 100 : 0, { arm: 'treatment', ...failure, failure_kind: 'certificate' }),
  ]);
  const round = (kind: 'quick' | 'verdict' = 'quick') => guard.round(kind, AbortSignal.timeout(120_000));
  return { config, guard, said, beat, round };
}

test('the whole verdict rolls back too, once, and other machines hear of it', async () => {
  const { config, said, round } = await harmedSite('verdict');
  await round('verdict');
  await round();
  const { cause, percents } = await readDecidedStage({ ...config, data_dir: scratchDir() }, admin);
  assert.deepEqual([cause, percents.treatment, said.length], ['rollback', 0, 1]);
});

test('harm that an edit of the config has ended is left alone', async () => {
  const { config, guard, beat, round } = await harmedSite('edited');
  await beat(2, { control: 100, treatment: 0 }, 0);
  await round();
  assert.deepEqual([decidedStage(config), guard.harm], [undefined, []]);
});

test('a new split is judged once an edge has reported it', async () => {
  const { config, beat, round } = await harmedSite('raised');
  const { stage, percents } = decideStage(config, { cause: 'set', percents: percentsWith(config, 'treatment', 60) });
  await round();
  assert.equal(decidedStage(config).cause, 'set');
  await beat(stage, percents, 0);
  await round();
  assert.equal(decidedStage(config).cause, 'rollback');
});

test('it does not go back to a control whose certificate is bad, says so once, and does when that is mended', async () => {
  const { config, guard, said, beat, round } = await harmedSite('expired');
  await beat(1, halves, 0, { withheld: { control: 'the certificate expired' } });
  await round();
  await round();
  assert.deepEqual([decidedStage(config), said.length], [undefined, 1]);
  assert.match(guard.obstacle, /control's certificate on edge-1 is bad: the certificate expired/);
  await beat(1, halves, 0);
  await round();
  assert.equal(decidedStage(config).cause, 'rollback');
});

test('at a check a minute, a check finds harm unless a verdict has just been read', async () => {
  const alone = await harmedSite('slow', { guard_interval: 60_000 });
  await alone.round();
  assert.equal(decidedStage(alone.config).cause, 'rollback');

  const { guard, round } = await harmedSite('slow-judged', { guard_interval: 60_000, guard: false });
  await round('verdict');
  const { harm } = guard;
  const queries = mock.method(admin, 'rows');
  await round();
  queries.mock.restore();
  assert.ok(harm.length > 0);
  assert.deepEqual(guard.harm, harm);
  assert.ok(queries.mock.calls.every(({ arguments: [sql] }) => !/FROM connections/.test(sql)));
});

test('at a check a minute, a verdict that could not read the newest connections does not replace the check', async (t) => {
  const { round } = await harmedSite('refused', { guard_interval: 60_000, guard: false });
  const { rows } = admin;
  const queries = t.mock.method(admin, 'rows', async (sql, parameters, options) => {
    if (parameters?.most === recordsPerCheck.verdict)
      throw new StatementError({ message: 'no memory', type: 'MEMORY_LIMIT_EXCEEDED' });
    return rows.call(admin, sql, parameters, options);
  });
  await round('verdict');
  await round();
  assert.ok(queries.mock.calls.some((call) => call.arguments[1]?.most === recordsPerCheck.guard));
});

test('at 100%, timeouts that last are posted once, and roll nothing back', async (t) => {
  const { config, guard, said, beat, round } = await harmedSite('timeouts', {}, false);
  await beat(2, { control: 0, treatment: 100 }, 0);
  const timedOut = { ...failure, failure_kind: 'timeout', failure_reason: 'timeout' };
  await experimentNamed('timeouts').insert(
    crowd('slow', 400, { stage: 2, arm: 'treatment', time: minutesAgo(0.1) }, (n) => (n % 5 ? {} : timedOut)),
  );
  await round();
  assert.match(guard.doubts[0], /80 of 400 clients .* like an outage/);
  assert.deepEqual(said, []);
  const later = performance.now() + 121_000;
  t.mock.method(performance, 'now', () => later);
  await round();
  await round();
  assert.deepEqual([said.length, decidedStage(config)], [1, undefined]);
});
