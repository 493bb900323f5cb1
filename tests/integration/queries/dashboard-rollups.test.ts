// The rollups against an exact scan of the same rows.
import assert from 'node:assert/strict';
import { after, test } from 'node:test';
import { scopeOf } from '../../../queries/scope-options.ts';
import { fillOlderSegments, refreshDashboard } from '../../../queries/rollups/dashboard.ts';
import { refreshOptions, refreshRollups } from '../../../queries/rollups/options.ts';
import { askTraffic, planReading, quickStartOf, withQuickStart } from '../../../queries/dashboard.ts';
import { namedQuery } from '../../../queries/named.ts';
import { dayMs, hourMs, parametersOf } from '../../../queries/scope.ts';
import { readMigrations } from '../../../store/schema/migrate.ts';
import { startStore } from '../../support/store.ts';
import { deliver } from '../../support/traffic.ts';

const { admin, reader, config, stop } = await startStore();
after(stop);

// Two hours of one day, a whole day and two hours of the next, with rows in a few of them.
const midnight = Math.floor(Date.now() / dayMs - 3) * dayMs;
const bursts = [0, 13, 26].map((hours) => ({ rows: 9000, days: 2 / 24, endMs: midnight + hours * hourMs }));
for (const burst of bursts) await deliver(admin, burst, 0, 6000);
await refreshRollups(admin, config);
// Late rows, with some that were delivered before.
for (const burst of bursts) await deliver(admin, burst, 5000, 4000);
await refreshRollups(admin, config);

const [expired, kept] = [new Date(), new Date(0)];

const filtered = {
  totals_hourly: {},
  clients_hourly: { client_family: 'Safari', network: '10-40ms', handshakes: 'all' },
  countries_hourly: { country: 'US' },
  handshakes_hourly: { client_family: 'Chrome', country: 'US' },
};

/** Gives the views that were read. */
async function expectSameAsRows() {
  const read = [];
  for (const filters of Object.values(filtered)) {
    const scope = scopeOf(config, filters);
    const [rollups, rows] = [await planReading(admin, scope, expired), await planReading(admin, scope, kept)];
    assert.deepEqual([rollups.origin, rows.origin], ['rollups', 'rows']);
    for (const name of ['histogram', 'outcomes'] as const) {
      const [fast, exact] = [await askTraffic(reader, name, rollups), await askTraffic(reader, name, rows)];
      assert.ok(exact.rows.length > 3);
      assert.deepEqual(fast.rows, exact.rows);
      assert.deepEqual(await reader.rows(fast.sql), fast.rows, 'the SQL that the page shows');
      if (name === 'outcomes') read.push(/FROM (\w+_hourly)/.exec(fast.sql)[1]);
    }
  }
  return read;
}

test('count what the rows count, across hours and days, after late and repeated deliveries', async () => {
  assert.deepEqual(await expectSameAsRows(), Object.keys(filtered));
  assert.deepEqual(await reader.rows('SELECT sum(connections) AS n FROM handshakes_daily'), [{ n: 27_000 }]);
});

test('a rough start moves to the last hour of a large span that it cuts, if that gives up little', async () => {
  const at = (hours: number) => new Date(midnight + hours * hourMs);
  const span = { experiment: 'other', stage: 1, first_minute: at(0), last_minute: at(6.5), build: 1 };
  const small = { ...span, starts: 60, first_minute: at(7), last_minute: at(12), records: 5000 };
  await admin.insert('verdict_spans', [{ ...span, records: 1e6 }, small]);
  async function startOf(from: number, to: number) {
    const scope = { ...scopeOf(config, { experiment: 'other' }), from: at(from), to: at(to) };
    return (
      (+withQuickStart({ origin: 'rollups', scope }, await quickStartOf(admin, scope)).scope.from - midnight) / hourMs
    );
  }
  const starts = [await startOf(2, 170), await startOf(2, 26), await startOf(0, 168), await startOf(8, 176)];
  assert.deepEqual(starts, [6, 2, 0, 8]);
});

test('an upgrade adds up the hours that are there, also if it runs twice', async () => {
  const totalsOf = (view: string) =>
    reader.rows(
      `SELECT period, arm, sum(connections), sum(without_request), sumMap(time_bins, time_counts)
       FROM ${view} GROUP BY ALL ORDER BY period, arm`,
    );
  const { statements } = readMigrations().find(({ name }) => name.includes('hourly_totals'));
  await admin.run('TRUNCATE TABLE traffic_totals');
  for (const sql of [...statements, ...statements]) await admin.run(sql);
  assert.deepEqual(await totalsOf('totals_hourly'), await totalsOf('handshakes_hourly'));
});

test('after an upgrade, filters read all segments until their own rollup reaches back, also past the raw rows', async () => {
  const unfilled = ['totals_hourly', ...Array(3).fill('handshakes_hourly')];
  await admin.run('TRUNCATE TABLE traffic_segments');
  await admin.run("DELETE FROM rollup_builds WHERE rollup = 'traffic_segments'");
  assert.deepEqual(await expectSameAsRows(), unfilled);
  // Only the last burst lies in the day in which raw rows begin.
  const rawRetentionMs = Date.now() - midnight - 25 * hourMs;
  await refreshDashboard(admin, { ...refreshOptions(admin, config, false), rawRetentionMs });
  assert.deepEqual(await reader.rows('SELECT sum(connections) AS n FROM clients_hourly'), [{ n: 9000 }]);
  assert.deepEqual(await expectSameAsRows(), unfilled);
  assert.equal(await fillOlderSegments(admin, 0), false, 'one day of two, with no time for more');
  // The last day's insert breaks off, with some of its rows written.
  const breaking = (sql, ...rest) =>
    admin.run(`${sql} WHERE arm = 'control'`, ...rest).then(() => Promise.reject(new Error('killed')));
  await assert.rejects(fillOlderSegments({ ...admin, run: breaking }, Infinity), /killed/);
  assert.deepEqual(await expectSameAsRows(), unfilled);
  for (let round = 0; round < 2; round++) {
    assert.equal(await fillOlderSegments(admin, Infinity), true);
    assert.deepEqual(await expectSameAsRows(), Object.keys(filtered));
  }
});

test('give medians within 1% of the exact ones', async () => {
  const reading = await planReading(admin, scopeOf(config, {}), expired);
  const exact = await reader.rows<any>(namedQuery('over-time').sql, parametersOf(reading.scope));
  const { rows } = await askTraffic(reader, 'course', reading);
  assert.deepEqual(
    rows.map(({ start, arm, handshakes }) => [start, arm, handshakes]),
    exact.map(({ period, arm, handshakes }) => [period, arm, handshakes]),
  );
  const errors = rows.flatMap((row, index) =>
    row.handshakes > 1000 ? [Math.abs(row.p50_ms / exact[index].p50_ms - 1)] : [],
  );
  assert.ok(errors.length >= 6 && Math.max(...errors) < 0.01, errors.join());
});

test('never reach outside the range asked for', async () => {
  const from = new Date(midnight - 1.5 * hourMs).toISOString();
  const { scope } = await planReading(admin, scopeOf(config, { from }), expired);
  assert.equal(scope.from.getTime(), midnight - hourMs);
});
