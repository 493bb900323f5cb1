// The rollups when things go wrong: a replica that is behind, a writer that dies, a store short of memory, an upgrade.
import assert from 'node:assert/strict';
import { after, test } from 'node:test';
import { computeVerdict } from '../../../experiment/verdict/compute.ts';
import type { Store } from '../../../model/store.ts';
import { readOutcomes } from '../../../queries/comparison/cells.ts';
import { refreshSpans } from '../../../queries/rollups/build.ts';
import { refreshOptions, refreshRollups } from '../../../queries/rollups/options.ts';
import { readSpans } from '../../../queries/rollups/spans.ts';
import { StatementError } from '../../../store/client.ts';
import { readMigrations } from '../../../store/schema/migrate.ts';
import { withClockAhead } from '../../support/rollups.ts';
import { bothArms, crowd, failure, minutesAgo, startVerdictStore } from '../../support/verdict.ts';

const { admin, config, stop, experimentNamed } = await startVerdictStore();
after(stop);

const synced = { settings: { mutations_sync: 2 } };
const build = (experiment: string, store: Store = admin) =>
  refreshSpans(store, { ...refreshOptions(admin, config, false), experiment, recordsPerSpan: 1000 });

/** What the rollups alone hold. */
async function storedConnections(experiment: string) {
  const cells = await readOutcomes(
    admin,
    experiment,
    { stored: await readSpans(admin, experiment), live: [] },
    true,
    {},
  );
  return cells.reduce((sum, { connections }) => sum + connections, 0);
}

const later = (minutes: number) => withClockAhead(admin, minutes);

/** The store, but the statements that `refuses` picks fail as if for lack of memory. */
function refusing(refuses: (sql: string, parameters: any) => boolean): Store {
  const error = new StatementError({ message: 'memory limit exceeded', type: 'MEMORY_LIMIT_EXCEEDED' });
  const guarded = (call: (...args: any[]) => Promise<any>) => (sql: string, parameters: any, options?: object) =>
    refuses(sql, parameters) ? Promise.reject(error) : call(sql, parameters, options);
  return { ...admin, rows: guarded(admin.rows), run: guarded(admin.run), insert: guarded(admin.insert) };
}

test('a verdict writes no rollup, and is the same with and without them', async () => {
  const { insert, announce, verdict, cli } = experimentNamed('reader');
  await announce();
  await insert([...bothArms(600, { time: minutesAgo(9) }), ...bothArms(300, { time: minutesAgo(5) }, 'more')]);
  const [unbuilt, printed] = [await verdict(), await cli('--json')];
  assert.deepEqual([unbuilt.decision, printed.code, await readSpans(admin, 'reader')], ['advance', 0, []]);
  assert.deepEqual(await admin.rows("SELECT 1 FROM verdict_clients WHERE experiment = 'reader'"), []);

  await refreshSpans(admin, { ...refreshOptions(admin, config, false), experiment: 'reader' });
  assert.deepEqual((await verdict()).comparisons, unbuilt.comparisons);
});

test('whichever statement a writer dies at while it cuts a piece, no minute counts twice', async () => {
  const { insert, announce, verdict } = experimentNamed('killed');
  await announce();
  await insert(bothArms(200, { time: minutesAgo(20) }, 'first'));
  await build('killed');
  await insert(bothArms(200, { time: minutesAgo(10) }, 'second'));
  // A span takes four writes, and this cut makes two spans. Each writer gets further than the one before.
  for (const writes of [2, 3, 6, 3]) {
    let left = writes;
    const dying = refusing((sql) => /^\s*INSERT|^verdict_spans/.test(sql) && left-- <= 0);
    await assert.rejects(build('killed', dying), /memory limit/);
    assert.equal(await storedConnections('killed'), 400, `after ${writes} writes`);
  }
  assert.deepEqual((await verdict()).comparisons[0].overall.clients, { control: 400, treatment: 400 });
  await Promise.all([build('killed'), build('killed')]);
  assert.equal(await storedConnections('killed'), 800);
});

test('rollups that were built from a replica that lacked rows are built again once it has them', async () => {
  const { insert } = experimentNamed('lagging');
  const time = minutesAgo(3 * 24 * 60);
  await insert([...bothArms(50, { time }), ...bothArms(20, { time, edge: 'far' }, 'far')]);
  await admin.run('CREATE TABLE held_back AS connections');
  await admin.run("INSERT INTO held_back SELECT * FROM connections WHERE edge = 'far'");
  await admin.run("ALTER TABLE connections DELETE WHERE edge = 'far'", {}, synced);
  const counts = async (minutes: number) => {
    await refreshRollups(later(minutes), config);
    const sum = (view: string) => `(SELECT sum(connections) FROM ${view} WHERE experiment = 'lagging')`;
    const [row] = await admin.rows<object>(`SELECT ${sum('handshakes_hourly')} AS a, ${sum('handshakes_daily')} AS b`);
    return [...Object.values(row), await storedConnections('lagging')];
  };
  assert.deepEqual(await counts(1), [100, 100, 100]);
  // As replication does, this adds parts without passing through the views that count deliveries.
  await admin.run('ALTER TABLE connections ATTACH PARTITION ALL FROM held_back');
  assert.deepEqual(await counts(6), [140, 140, 140]);
});

test('cells that have not reached this replica are not taken for an empty span', async () => {
  const { insert, announce, verdict } = experimentNamed('unreadable');
  await announce();
  await insert(bothArms(300));
  await build('unreadable', later(1));
  await admin.run("ALTER TABLE verdict_outcomes DELETE WHERE experiment = 'unreadable'", {}, synced);
  assert.deepEqual((await verdict()).comparisons[0].overall.clients, { control: 300, treatment: 300 });
  await build('unreadable', later(5));
  assert.equal(await storedConnections('unreadable'), 600);
});

test('if the store cannot manage the segments, the overall guardrails answer, and nothing advances', async () => {
  const { insert, announce } = experimentNamed('starved');
  const starved = refusing(
    (sql, { dimensions = [] } = {}) => /by_edge|countResample\(0, 6,/.test(sql) || dimensions.length > 1,
  );
  const verdict = (store: Store) => computeVerdict(store, config, { experiment: 'starved' });
  await announce();
  await insert(bothArms(600));
  const held = await verdict(starved);
  assert.deepEqual([held.decision, held.comparisons[0].overall.guardrails.no_request.kind], ['wait', 'within']);
  assert.match(held.reasons[0], /could not give the segments \(MEMORY_LIMIT_EXCEEDED\)/);

  await build('starved', starved);
  assert.match((await verdict(admin)).reasons[0], /segments \(a part of the rollups lacks them\)/);
  await build('starved', later(6));
  assert.equal((await verdict(admin)).decision, 'advance');

  await insert([...crowd('well', 200, { arm: 'control' }), ...crowd('hurt', 200, { ...failure, arm: 'treatment' })]);
  assert.equal((await verdict(starved)).decision, 'rollback');
});

test('a read that is refused beside the others is tried by itself', async () => {
  const { insert, announce } = experimentNamed('crowded');
  await announce();
  await insert(bothArms(600));
  for (const table of ['ja4_clients', 'verdict_clients']) {
    let asked = 0;
    const crowded = refusing((sql) => sql.includes(`FROM ${table}`) && asked++ === 0);
    const { decision } = await computeVerdict(crowded, config, { experiment: 'crowded', refresh: false });
    assert.deepEqual([decision, asked > 1], ['advance', true], table);
  }
});

test('spans and pieces of the released schema keep their cells, even if the migration runs twice', async () => {
  const { insert, announce, verdict } = experimentNamed('released');
  await announce();
  for (const ago of [50, 45, 40, 35, 30]) {
    await insert(bothArms(200, { time: minutesAgo(ago) }, `at ${ago}`));
    await build('released');
  }
  const [spans, { comparisons }] = [await readSpans(admin, 'released'), await verdict()];
  assert.deepEqual(
    spans.map(({ kind }) => kind),
    ['whole', 'piece', 'open'],
  );

  // The tables as released: a piece starts a second late, and what it was cut from or joined into lies beside it.
  const migrations = readMigrations();
  const statementsOf = (name: string) => migrations.find((one) => one.name.includes(name)).statements;
  const late = "stage, starts + (kind = 'piece'), ";
  const cells = (table: string) => `
    experiment, dimension, ${late} last_minute, build, cells FROM (SELECT * FROM old_${table} FINAL) AS c
    JOIN (SELECT experiment, starts, ends, any(kind) AS kind FROM old_builds GROUP BY ALL) AS s USING (experiment, starts, ends)
    WHERE dimension != 'built'`;
  const builds = await admin.rows<object>(
    `SELECT experiment, starts, ends, if(ends = 4294967295, 'open', if(ends - first > 600, 'whole', 'piece')) AS kind
     FROM (SELECT DISTINCT experiment, starts, ends, if(starts = 0, {first:UInt32}, starts) AS first FROM verdict_outcomes)
     WHERE experiment = 'released'`,
    { first: spans[0].first_minute },
  );
  await admin.run(
    'CREATE TABLE old_builds (experiment String, starts UInt32, ends UInt32, kind String) ENGINE = Memory',
  );
  await admin.insert('old_builds', builds);
  const tables = ['verdict_spans', 'verdict_outcomes', 'verdict_timings'];
  await admin.run(`RENAME TABLE ${tables.map((table) => `${table} TO old_${table}`).join(', ')}`);
  for (const sql of [...statementsOf('008_'), statementsOf('net_times')[0]].filter((own) => / verdict_/.test(own)))
    await admin.run(sql);
  await admin.run(
    `INSERT INTO verdict_spans SELECT experiment, ${late} ends, first_minute, last_minute, records, build, took_ms FROM old_verdict_spans FINAL WHERE experiment = 'released'`,
  );
  await admin.run(`INSERT INTO verdict_spans
    SELECT * REPLACE (starts - 1 AS starts, 4294967295 AS ends, build - 1 AS build) FROM (SELECT * FROM verdict_spans WHERE starts % 60 = 1)`);
  for (const table of tables.slice(1)) await admin.run(`INSERT INTO ${table} SELECT ${cells(table)}`);
  await admin.run("ALTER TABLE connections DELETE WHERE experiment = 'released'", {}, synced);

  const upgrade = statementsOf('span_kinds');
  for (const statements of [upgrade.slice(0, -3), upgrade, upgrade])
    for (const sql of statements) await admin.run(sql, {}, synced);
  const shape = (all: typeof spans) => all.map(({ kind, starts, ends, records }) => [kind, starts, ends, records]);
  assert.deepEqual(shape(await readSpans(admin, 'released')), shape(spans));
  assert.deepEqual((await verdict()).comparisons, comparisons);
});
