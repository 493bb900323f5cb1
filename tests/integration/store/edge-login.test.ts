// The login that delivers records and aborts, and raises nothing.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { after, test } from 'node:test';
import { parseConfig } from '../../../model/config/index.ts';
import { connectStore } from '../../../store/connect.ts';
import { embeddedPassword } from '../../../store/login.ts';
import { scratchDir } from '../../support/basics.ts';
import { firstflight } from '../../support/cli.ts';
import { writeConfig } from '../../support/config.ts';
import { startStore } from '../../support/store.ts';

const { admin, config, url, stop } = await startStore();
after(stop);
const env = { EDGE: embeddedPassword(config, 'edge').reveal(), READER: embeddedPassword(config, 'reader').reveal() };

/** Another machine, without the owner's password. */
function edgeOf(experiment: string) {
  const dir = scratchDir();
  const logins = { ingest: { user: 'edge', password_env: 'EDGE' }, reader: { user: 'reader', password_env: 'READER' } };
  const store = { url, user: 'admin', password_env: 'UNSET', ...logins };
  return parseConfig(writeConfig(dir, { store, experiment: { name: experiment } }), join(dir, 'firstflight.yaml'));
}

const id = Date.now() * 1000;
const stage = (experiment: string, more: object) => ({
  experiment,
  stage: id,
  last_abort: 0,
  time: new Date().toISOString(),
  cause: 'set',
  percents: { control: 50, treatment: 50 },
  ...more,
});
const inForce = (experiment: string) =>
  admin.rows(
    `SELECT cause, percents['treatment'] AS percent, evidence_since FROM rollout_history
     WHERE experiment = {experiment:String} AND in_force`,
    { experiment },
  );
const aborted = [{ cause: 'abort', percent: 0, evidence_since: null }];

test('an abort on that edge reaches the store, and a raise does not', async () => {
  await admin.insert('stages', [stage('by-command', {})]);
  const rollout = (...args: string[]) => firstflight(['rollout', ...args, '--config', edge.file], { env });
  const edge = edgeOf('by-command');
  const abort = await rollout('abort');
  assert.deepEqual(await inForce('by-command'), aborted, abort.stderr);
  const raise = await rollout('set', '80');
  assert.match(raise.stdout + raise.stderr, /can publish an abort, and no other decision/);
  assert.deepEqual(await inForce('by-command'), aborted);
});

test('no row that it can write raises the split, changes a decision or sets evidence aside', async (t) => {
  const edge = connectStore(edgeOf('by-row'), env, 'ingest');
  t.after(edge.close);
  const abort = { cause: 'abort', last_abort: id, percents: { control: 100, treatment: 0 } };
  const fresh = { evidence_since: new Date().toISOString() };
  await edge.insert('limited_stages', [stage('by-row', { ...abort, ...fresh, actor: 'first' })]);
  await assert.rejects(edge.insert('stages', [stage('by-row', {})]), /Not enough privileges/);
  const later = { stage: id + 1, last_abort: id + 1 };
  for (const row of [
    later,
    { ...later, cause: 'config' },
    { cause: 'config', stage: 5, last_abort: id + 1 },
    { ...later, cause: 'abort' },
    { ...abort, ...later, percents: { control: 100, treatment: 100 } },
    { ...abort, ...later, percents: { treatment: 0 } },
    { ...abort, stage: id + 1 },
    { ...abort, stage: 2 ** 53, last_abort: 2 ** 53 },
  ])
    await assert.rejects(edge.insert('limited_stages', [stage('by-row', row)]), /may abort a rollout/);
  await edge.insert('limited_stages', [
    stage('by-row', { ...abort, actor: 'second' }),
    stage('by-row', { cause: 'config', stage: 5, ...fresh }),
  ]);
  assert.deepEqual(await inForce('by-row'), aborted);
  assert.deepEqual(
    await admin.rows("SELECT cause, actor, evidence_since FROM stages WHERE experiment = 'by-row' ORDER BY stage"),
    [
      { cause: 'config', actor: '', evidence_since: null },
      { cause: 'abort', actor: 'first', evidence_since: null },
    ],
  );
});
