// The table that the collector writes to keeps nothing, so a batch that it takes too early is lost without an error.
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { join } from 'node:path';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { connectStore } from '../../../store/connect.ts';
import { startEmbedded } from '../../../store/embedded/start.ts';
import { parseConfig } from '../../../model/config/index.ts';
import { eventually, scratchDir } from '../../support/basics.ts';
import { writeConfig } from '../../support/config.ts';
import { toolbox } from '../../support/tools.ts';

test('no batch is acknowledged and lost while the store migrates, or restarts after a kill', async (t) => {
  const dir = scratchDir();
  const config = parseConfig(writeConfig(dir), join(dir, 'firstflight.yaml'));
  const store = connectStore(config, process.env, 'admin');
  const acknowledged = [];
  let sending = true;
  const sender = (async () => {
    for (; sending; await sleep(5)) {
      const id = randomUUID();
      const record = { address: '192.0.2.1', id, time_us: Date.now() * 1000, source: 'visitor' };
      const insert =
        "INSERT INTO otel_logs (TraceFlags, ServiceName, Body) SELECT 0, 'firstflight.edge', {body:String}";
      await store.run(insert, { body: JSON.stringify(record) }).then(
        () => acknowledged.push(id),
        () => {},
      );
    }
  })();
  t.after(() => void (sending = false));
  const server = await startEmbedded(config, { env: process.env, toolbox, progress: () => {} });
  t.after(() => store.close().then(server.stop));

  for (let restarts = 1; restarts <= 3; restarts++) {
    process.kill(server.status().pid, 'SIGKILL');
    await eventually(() => assert.deepEqual([server.status().state, server.status().restarts], ['running', restarts]));
    const before = acknowledged.length;
    await eventually(() => assert.ok(acknowledged.length > before + 1));
  }
  sending = false;
  await sender;
  const stored = (await store.rows('SELECT connection_id FROM handshakes')).map((row) => row.connection_id);
  assert.deepEqual(
    acknowledged.flatMap((id, index) => (stored.includes(id) ? [] : index)),
    [],
  );
});
