// A store that does not do its job must not look healthy, and must not keep a command waiting.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { connectStore } from '../../../store/connect.ts';
import { embeddedPassword } from '../../../store/login.ts';
import { eventually, scratchDir } from '../../support/basics.ts';
import { firstflight } from '../../support/cli.ts';
import { writeConfig } from '../../support/config.ts';
import { startUp } from '../../support/stack.ts';
import { startStore } from '../../support/store.ts';

test('a login that may not deliver is named at start and in status', async (t) => {
  const { config, url, stop } = await startStore();
  t.after(stop);
  const env = { READER: embeddedPassword(config, 'reader').reveal() };
  const reader = { user: 'reader', password_env: 'READER' };
  const store = { url, user: 'admin', password_env: 'UNSET', reader, ingest: reader };
  const stack = await startUp({ store }, { only: 'collector', env });
  t.after(stack.stop);
  await eventually(() => assert.match(stack.output(), /records do not get through: reader cannot deliver records/));
  const { code, stdout } = await stack.cli(['status']);
  assert.equal(code, 1);
  assert.match(stdout, /Problem: records do not get through: reader cannot deliver records/);
});

test('status proves that a record can be read, and notices a store that takes records and loses them', async (t) => {
  const before = await startStore();
  const [{ definition }] = await before.admin.rows<any>(
    "SELECT create_table_query AS definition FROM system.tables WHERE name = 'events_from_logs'",
  );
  await before.admin.run('DROP VIEW events_from_logs');
  await before.stop();
  const stack = await startUp({ data_dir: before.config.data_dir }, { only: 'store' });
  const admin = connectStore(stack.config, {}, 'admin');
  t.after(() => admin.close().then(stack.stop));
  await eventually(async () => assert.match((await stack.status()).problems.join(), /later it cannot be read/));
  await admin.run(definition);
  await eventually(async () => {
    const { healthy, summary } = await stack.status();
    assert.deepEqual([healthy, summary.delivery], [true, ['a record went in as ingest, and was read as reader']]);
  });
});

test('commands give up on a frozen store, and say so', async (t) => {
  const stack = await startUp({}, { only: 'store' });
  const [{ pid }] = (await stack.status()).processes;
  process.kill(pid, 'SIGSTOP');
  t.after(() => (process.kill(pid, 'SIGCONT'), stack.stop()));
  const cwd = scratchDir();
  writeConfig(cwd, { store: { url: `http://${stack.endpoints.store}` } });
  const results = await Promise.all([
    stack.cli(['report']),
    stack.cli(['status']),
    firstflight(['sql', 'SELECT 1'], { cwd }),
    firstflight(['verdict'], { cwd }),
  ]);
  for (const { code, stdout, stderr } of results) {
    assert.match(stdout + stderr, /the store at \S+ does not answer: it took too long/);
    assert.equal(code, 1);
  }
});
