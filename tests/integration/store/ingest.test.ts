// What the collector delivers, and what comes out of the public views.
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { after, test } from 'node:test';
import { prepareStore } from '../../../store/schema/prepare.ts';
import { readMigrations } from '../../../store/schema/migrate.ts';
import { startStore } from '../../support/store.ts';

const { admin, reader, config, stop } = await startStore();
after(stop);

const deliver = (ServiceName: string, records: object[]) =>
  admin.insert(
    'otel_logs',
    records.map((record) => ({ Timestamp: new Date().toISOString(), TraceFlags: 0, ServiceName, ...record })),
  );

test('the engine is the release that this run is meant for', async () => {
  const [{ version }] = await admin.rows<{ version: string }>('SELECT version() AS version');
  assert.ok(version.startsWith({ lts: '26.3.', newest: '26.11.' }[process.env.TEST_ENGINE] ?? '26.7.'), version);
});

test("an edge's lines become rows, once each, and what cannot be read is set aside", async () => {
  const line = (more: object) =>
    JSON.stringify({
      address: '192.0.2.1',
      id: randomUUID(),
      time_us: Date.now() * 1000,
      source: 'visitor',
      stage: '7',
      ja4: 't13d',
      ...more,
    });
  const ok = line({ arm: 'control', tls: 'TLSv1.2 AES128-SHA P-256', http: 'HTTP/2', handshake_us: 1234 });
  const refused = line({ arm: 'treatment', address: '2001:db8::1', error: 'SSL_routines:TLSV1_ALERT_UNKNOWN_CA' });
  const lines = [ok, `{"address":"19${refused}`, 'garbage'].map((Body) => ({ Body }));
  await deliver('firstflight.edge', lines);
  await deliver('firstflight.edge', lines.slice(0, 1));
  const rows = await reader.rows<object>(
    'SELECT arm, stage, outcome, failure_reason, handshake_us, cipher, http_version FROM handshakes ORDER BY arm',
  );
  assert.deepEqual(rows.map(Object.values), [
    ['control', 7, 'ok', null, 1234, 'TLS_RSA_WITH_AES_128_CBC_SHA', '2'],
    ['treatment', 7, 'failed', 'certificate rejected: unknown authority', null, null, null],
  ]);
  assert.deepEqual(await admin.rows('SELECT reason FROM rejected_records ORDER BY reason'), [
    { reason: 'a torn record' },
    { reason: 'not a connection record' },
  ]);
});

test("events and probes' pages reach their views", async () => {
  const event = { event: 'loss', id: randomUUID(), time_ms: Date.now(), edge: 'a', payload: { records: 3 } };
  await deliver('firstflight.event', [{ Body: JSON.stringify(event) }]);
  assert.deepEqual(await reader.rows('SELECT type, payload FROM edge_events'), [
    { type: 'loss', payload: '{"records":3}' },
  ]);
  const page = { visit_id: randomUUID(), ok: 'true', tls_us: '4000', load_us: '-1' };
  const LogAttributes = Object.fromEntries(Object.entries(page).map(([key, value]) => [`firstflight.${key}`, value]));
  await deliver('firstflight.probe', [{ LogAttributes }]);
  assert.deepEqual(await reader.rows('SELECT ok, tls_us, load_us FROM page_loads'), [
    { ok: true, tls_us: 4000, load_us: null },
  ]);
});

test('a migration that was cut short runs again without harm', async () => {
  const state = 'SELECT (SELECT groupArray(toString(k0)) FROM client_hash_key) AS keys, count() AS n FROM handshakes';
  const before = await admin.rows(state);
  await admin.run('TRUNCATE TABLE schema_migrations');
  assert.equal((await prepareStore(config, process.env)).length, readMigrations().length);
  assert.deepEqual(await admin.rows(state), before);
});
