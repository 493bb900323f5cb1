// Every named query, on rows whose right answer is known.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { after, test } from 'node:test';
import { runNamed } from '../../../queries/run.ts';
import { type Filters, scopeOf } from '../../../queries/scope-options.ts';
import { checkStatement, readCatalog } from '../../../queries/user-sql/guard.ts';
import { parseStatement } from '../../../queries/user-sql/parse.ts';
import { namedQueries, namedQuery, withValues } from '../../../queries/named.ts';
import { parametersOf } from '../../../queries/scope.ts';
import { firstflight } from '../../support/cli.ts';
import { at, insertKnownRows } from '../../support/known-rows.ts';
import { startStore } from '../../support/store.ts';

const { admin, reader, config, stop } = await startStore();
after(stop);
await insertKnownRows(admin, config);

/** The named columns of each row. The statement runs unchanged as the reader, as it would in another client. */
async function answer(name: string, columns: string, filters: Filters = {}) {
  const result = await reader.rows<any>(namedQuery(name).sql, parametersOf(scopeOf(config, filters)));
  return result.map((row) => columns.split(' ').map((column) => row[column]));
}

test('comparisons give counts and exact quantiles, and those of one arm where the other is missing', async () => {
  const figures = 'control_clients treatment_clients control_handshakes control_p50_ms treatment_p50_ms control_p95_ms';
  assert.deepEqual(await answer('compare-by-client', `client_family ${figures}`), [
    ['Chrome', 401, 401, 401, 22, 20, 23.8],
    ['Firefox', 5, 0, 5, 310, null, 310],
    ['ShopApp', 3, 0, 4, 50, null, 50],
  ]);
  assert.deepEqual(await answer('compare-by-network', 'network control_handshakes treatment_handshakes'), [
    ['10-40ms', 404, 401],
    ['250-500ms', 5, 0],
  ]);
  assert.deepEqual(
    await answer('compare-by-client-and-network', 'client_family network control_handshakes', { handshakes: 'all' }),
    [
      ['Chrome', '10-40ms', 500],
      ['Firefox', '250-500ms', 5],
      ['ShopApp', '10-40ms', 4],
    ],
  );
  const unknownCountry = { country: 'unknown', client_family: 'Chrome' };
  assert.deepEqual(await answer('compare-by-country', 'country treatment_p95_ms', unknownCountry), [[null, 21.8]]);
  assert.deepEqual(await answer('compare-by-country', 'country', { country: 'DE' }), []);
  // For 11 values, the 2nd and the 10th bound the median.
  assert.deepEqual(await answer('compare-by-region', 'region visits p50_ms p50_low_ms p50_high_ms'), [
    ['eu-west', 11, 10, 6, 14],
  ]);
  // The probes here visited control alone, and no beacon reported. compare-browsers.test.ts has the rows for these.
  assert.deepEqual(await answer('compare-browsers', 'pairs'), []);
  assert.deepEqual(await answer('compare-page-loads', 'measure'), []);
});

test("the verdict's intervals hold the true change, and small groups are flagged", async () => {
  for (const filters of [{}, { country: 'unknown' }]) {
    const [big, ...small] = (await runNamed(
      admin,
      config,
      namedQuery('compare-by-client'),
      scopeOf(config, filters),
    )) as any[];
    assert.ok(big.p50_change_low_ms < -2 && -2 < big.p50_change_high_ms, JSON.stringify(big));
    assert.ok(Math.abs(big.treatment_p50_ms - big.control_p50_ms - big.p50_change_ms) < 0.011);
    assert.deepEqual([big.p50_finding, big.too_small], ['faster', false]);
    assert.deepEqual(
      small.map((row) => [row.too_small, row.p50_change_ms]),
      [
        [true, null],
        [true, null],
      ],
    );
  }
});

test('distribution, course, resumption, bytes and key exchange', async () => {
  const only = { client_family: 'Chrome' };
  assert.deepEqual(await answer('distribution', 'arm from_ms to_ms handshakes cumulative_percent', only), [
    ['control', 19.953, 25.119, 401, 100],
    ['treatment', 15.849, 19.953, 196, 48.88],
    ['treatment', 19.953, 25.119, 205, 100],
  ]);
  assert.deepEqual(await answer('over-time', 'arm handshakes p50_ms p95_ms too_small', only), [
    ['control', 401, 22, 23.8, false],
    ['treatment', 401, 20, 21.8, false],
  ]);
  assert.deepEqual(await answer('over-time', 'handshakes too_small', { from: at(25), to: at(26) }), [[1, true]]);
  assert.deepEqual(await answer('over-time', 'handshakes', { from: at(2), to: at(25) }), []);
  assert.deepEqual(await answer('resumption-by-client', 'arm resumed_percent', only), [
    ['control', 19.8],
    ['treatment', 0],
  ]);
  assert.deepEqual(await answer('resumption-by-journey', 'visits full_handshakes resumed_handshakes unknown'), [
    [11, 11, 22, 0],
  ]);
  assert.deepEqual(await answer('handshake-bytes', 'cert_key handshakes p50_bytes', only), [
    ['RSA-2048', 401, 2500],
    [null, 99, 200],
    ['ECDSA-P256', 401, 1500],
  ]);
  assert.deepEqual(await answer('key-exchange', 'key_exchange post_quantum handshakes percent'), [
    ['x25519', false, 508, 100],
    ['X25519MLKEM768', true, 401, 100],
  ]);
});

test('failures count clients, and show the arm that has none', async () => {
  // Wilson's intervals for 0 of 5 and 4 of 4.
  assert.deepEqual(
    await answer('failures', 'client_family arm failed_connections failed_clients clients percent_low percent_high'),
    [
      ['Firefox', 'control', 0, 0, 5, 0, 43.45],
      ['Firefox', 'treatment', 12, 4, 4, 51.01, 100],
    ],
  );
});

test('client support puts clients that sent no User-Agent under their family and OS', async () => {
  assert.deepEqual(
    await answer('client-support', 'client_family os clients capable_percent falls_back_percent fails_percent'),
    [
      ['Chrome', 'Linux', 901, 100, 0, 0],
      ['Firefox', 'Windows', 9, 0, 0, 100],
      ['ShopApp', null, 3, 0, 100, 0],
    ],
  );
});

test('a family that fails only in treatment shows as failing there entirely', async () => {
  const rows = await answer(
    'client-support',
    'client_family treatment_clients treatment_fails_percent control_fails_percent',
  );
  assert.deepEqual(rows[1], ['Firefox', 4, 100, 0]);
});

test('who needs RSA, and how that moves', async () => {
  assert.deepEqual(await answer('needs-rsa', 'client_family clients connections percent_of_all_clients'), [
    ['Firefox', 9, 5, 0.986],
    ['ShopApp', 3, 4, 0.329],
  ]);
  assert.deepEqual(await answer('rsa-trend', 'clients need_rsa too_small'), [
    [909, 3, false],
    [1, 1, true],
  ]);
});

test("without the edge's part, a handshake still has its round trip, and the savings their bytes", async () => {
  const only = { client_family: 'Chrome' };
  assert.deepEqual(await answer('handshake-anatomy', 'p50_ms edge_p50_ms round_trips_p50_ms rest_p50_ms', only), [
    [22, null, 18, null],
    [20, null, 18, null],
  ]);
  assert.deepEqual(await answer('savings', 'edge_seconds_saved bytes_saved', only), [[null, 401_000]]);
});

test('the browser against the edge, and availability', async () => {
  assert.deepEqual(await answer('edge-vs-browser', 'resumed connections edge_p50_ms browser_p50_ms gap_p50_ms'), [
    [false, 11, 9, 10, 1],
    [true, 22, 2, 3, 1],
  ]);
  assert.deepEqual(await answer('probe-availability', 'visits failed percent last_error'), [
    [12, 1, 91.67, 'timed out'],
  ]);
});

test('every named query is tested above', () => {
  const names = namedQueries().map(({ name }) => name);
  const tested = [...readFileSync(import.meta.filename, 'utf8').matchAll(/await answer\(\s*'([\w-]+)'/g)];
  assert.deepEqual([...new Set(tested.map(([, name]) => name))].sort(), names);
});

test('a value written into a statement stays a value', async () => {
  const text = "a\\' OR {b:String} '";
  assert.deepEqual(await reader.rows(withValues('SELECT {a:String} AS a', { a: text, b: 'x' })), [{ a: text }]);
});

test('the query command prints a table, JSON or any format, and refuses what it would ignore', async () => {
  const query = (...args: string[]) => firstflight(['query', ...args, '--config', config.file]);
  const [list, table, csv, json, unused, misspelt] = await Promise.all([
    query(),
    query('compare-by-client'),
    query('compare-by-client', '--format', 'CSVWithNames'),
    query('failures', '--json', '--client-family', 'Firefox', '--from', '7d'),
    query('probe-availability', '--network', 'lte'),
    query('failure'),
  ]);
  assert.match(list.stdout, /needs-rsa +Can RSA be switched off\?/);
  assert.match(table.stdout, /Chrome .* faster +401 \/ 401 .* faster[^]*Firefox .*not in both arms/);
  assert.match(csv.stdout, /^"client_family",.*"p50_change_low_ms".*\n"Chrome","treatment",401,401,/);
  assert.equal(JSON.parse(json.stdout)[1].failed_clients, 4);
  assert.deepEqual([unused.code, misspelt.code], [2, 2]);
  assert.match(unused.stderr + misspelt.stderr, /does not take --network[^]*Did you mean failures/);
});

test('web SQL allows every public column and every named query', async () => {
  const catalog = await readCatalog(admin, config.store.database);
  const columns = await admin.rows<{ table: string; names: string[] }>(
    `SELECT table, groupArray(name) AS names FROM system.columns
     WHERE database = currentDatabase() AND table IN {views:Array(String)} GROUP BY table`,
    { views: [...catalog.views] },
  );
  assert.ok(columns.some(({ names }) => names.includes('connection_id')));
  const values = parametersOf({ ...scopeOf(config, {}), stepMs: 3_600_000 });
  for (const statement of [
    ...columns.map(({ table, names }) => `SELECT ${names.join(', ')} FROM ${table}`),
    ...namedQueries().map((query) => withValues(query.sql, values)),
  ])
    checkStatement(await parseStatement(reader, statement), catalog);

  const windowed = await parseStatement(reader, 'select count() over () from handshakes');
  assert.throws(() => checkStatement(windowed, { ...catalog, showsWindows: false }), /windows are not allowed/);
});
