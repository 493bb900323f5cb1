// Views are files, applied again when they change.
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { after, test } from 'node:test';
import { packagePath } from '../../../infra/files.ts';
import { isSchemaCurrent, migrate, readMigrations } from '../../../store/schema/migrate.ts';
import { readViews } from '../../../store/schema/views.ts';
import { eventually, scratchDir } from '../../support/basics.ts';
import { startStore } from '../../support/store.ts';

const { admin, stop } = await startStore({ store: { memory: '256MB' } });
after(stop);

/** The schema of a later release, whose folder of views has these files too. */
function schemaWith(files: Record<string, string>, statements: string[] = []) {
  const folder = scratchDir();
  cpSync(packagePath('store/views'), folder, { recursive: true });
  for (const [name, sql] of Object.entries(files)) writeFileSync(join(folder, `${name}.sql`), sql);
  const later = statements.length > 0 ? [{ version: 900, name: '900_later.sql', statements }] : [];
  return { migrations: [...readMigrations(), ...later], views: readViews(folder) };
}
const textOf = (name: string) => readFileSync(packagePath(`store/views/${name}.sql`), 'utf8');
const owners = 'DEFINER = CURRENT_USER SQL SECURITY DEFINER AS';

/** Delivers an event as the collector does, which names TraceFlags. */
function deliver(id: string) {
  const body = JSON.stringify({ event: 'loss', id, time_ms: Date.now(), edge: 'a', payload: {} });
  const sql = "INSERT INTO otel_logs (TraceFlags, ServiceName, Body) SELECT 0, 'firstflight.event', {body:String}";
  return admin.run(sql, { body });
}

test('no migration defines a view', () => {
  const statements = readMigrations().flatMap((migration) => migration.statements);
  assert.deepEqual(
    statements.filter((sql) => /^CREATE[A-Z ]* VIEW|MODIFY QUERY/.test(sql)),
    [],
  );
});

test('a view comes after those that it reads, and a file that misnames its view is refused', () => {
  const names = schemaWith({ a: 'CREATE VIEW a AS SELECT * FROM z', z: 'CREATE VIEW z AS SELECT 1' }).views.map(
    ({ name }) => name,
  );
  assert.ok(names.indexOf('z') < names.indexOf('a'));
  assert.throws(() => schemaWith({ a: 'CREATE VIEW b AS SELECT 1' }), /a\.sql must begin with "CREATE VIEW a"/);
  assert.throws(() => schemaWith({ a: 'CREATE MATERIALIZED VIEW a TO events AS SELECT 1' }), /DEFINER/);
});

// ClickHouse takes Bool and UInt8 for one type, so it does not convert a view's comparison to the declared Bool.
test("each public view's rows have the types that it declares", async () => {
  const views = readViews().filter(({ name, isPublic }) => isPublic && !name.endsWith('_in'));
  assert.ok(views.length > 0);
  for (const { name } of views) {
    const declared = (await admin.rows<any>(`DESCRIBE ${name}`)).map(({ name, type }) => ({ name, type }));
    const { meta }: any = await json(await admin.stream(`SELECT * FROM ${name}`, 'JSON'));
    assert.deepEqual(meta, declared, name);
  }
});

test('a changed definition is noticed, and a reworded comment is not', async () => {
  assert.equal(
    await isSchemaCurrent(admin, schemaWith({ handshakes: `-- New words.\n${textOf('handshakes')}` })),
    true,
  );
  assert.equal(await isSchemaCurrent(admin, schemaWith({ one: 'CREATE VIEW one AS SELECT 1' })), false);
});

test('a view that fails is named, deliveries wait, and the next start mends it', async () => {
  await assert.rejects(
    migrate(admin, schemaWith({ bad: 'CREATE VIEW bad AS SELECT no FROM events' })),
    /the view bad failed/,
  );
  await assert.rejects(deliver(randomUUID()), /TraceFlags/);
  assert.equal(await isSchemaCurrent(admin), false);
  await migrate(admin);
  await deliver(randomUUID());
});

test('while records take a new way through the materialized views, each that is acknowledged is stored', async () => {
  // Between the change of the first view and the making of the second, this way would lead nowhere.
  const later = schemaWith(
    {
      events_from_logs: `CREATE MATERIALIZED VIEW events_from_logs TO events ${owners} SELECT ScopeName AS edge FROM otel_logs WHERE false`,
      zz_events: textOf('events_from_logs')
        .replace('VIEW events_from_logs', 'VIEW zz_events')
        .replace(/\S+ 'edge'\) AS edge/, "'later' AS edge"),
    },
    ['ALTER TABLE events ADD COLUMN IF NOT EXISTS note String'],
  );
  const acknowledged = [];
  let sending = true;
  const sender = (async () => {
    while (sending) {
      const id = randomUUID();
      await deliver(id).then(
        () => acknowledged.push(id),
        () => {},
      );
    }
  })();
  try {
    await eventually(() => assert.ok(acknowledged.length > 0));
    assert.deepEqual(await migrate(admin, later), ['900_later.sql']);
    const before = acknowledged.length;
    await eventually(() => assert.ok(acknowledged.length > before + 1));
  } finally {
    sending = false;
    await sender;
  }
  const stored = new Map((await admin.rows<any>('SELECT id, edge FROM edge_events')).map(({ id, edge }) => [id, edge]));
  assert.deepEqual([...new Set(acknowledged.map((id) => stored.get(id)))], ['a', 'later']);
  assert.equal(await isSchemaCurrent(admin, later), true);
});
