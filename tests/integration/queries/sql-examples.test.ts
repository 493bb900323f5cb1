// The SQL in the docs and in the Grafana dashboard, on rows whose right answer is known.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { after, test } from 'node:test';
import { packagePath, packageRoot } from '../../../infra/files.ts';
import { run } from '../../../infra/process/child.ts';
import { python } from '../../../infra/tools/edge.ts';
import { pandas } from '../../../infra/tools/pandas.ts';
import { codeBlocks, faultsIn } from '../../support/docs.ts';
import { grafana, grafanaPanels } from '../../support/grafana.ts';
import { at, insertKnownRows, start } from '../../support/known-rows.ts';
import { startStore } from '../../support/store.ts';
import { toolbox } from '../../support/tools.ts';

const { admin, reader, config, stop } = await startStore();
after(stop);
await insertKnownRows(admin, config);

const manual = readFileSync(packagePath('docs/sql.md'), 'utf8');

const valuesOf = async (sql: string) => (await reader.rows<object>(sql)).map(Object.values);

test('every SQL block in the docs runs as the reader, and finds rows', async () => {
  const ask = async ({ value }) => assert.notDeepEqual(await valuesOf(value), [], 'it finds no rows');
  assert.deepEqual(await faultsIn(codeBlocks('sql'), ask), []);
  await assert.rejects(ask({ value: 'SELECT arn FROM handshakes' }), /arn/);
  await assert.rejects(ask({ value: "SELECT 1 FROM handshakes WHERE source = 'visitors'" }), /no rows/);
});

test("the cookbook's examples give the right answers", async () => {
  const examples = [...manual.matchAll(/```sql\n([^]*?)```/g)].map(([, sql]) => sql);
  const [weighted, byFamily, certificate, busiest, slowest, months, ...untested] = await Promise.all(
    examples.map(valuesOf),
  );
  assert.deepEqual(weighted.sort(), [
    ['control', 22_040],
    ['treatment', 20_000],
  ]);
  assert.deepEqual(byFamily.slice(0, 2), [
    ['Chrome', 'control', true, 22],
    ['Chrome', 'treatment', true, 20],
  ]);
  assert.deepEqual(certificate, [[1, 'treatment', 'Firefox', 'certificate rejected', 4]]);
  assert.deepEqual(busiest.map((row) => row[1]).slice(0, 6), [3, 3, 3, 3, 2, 1]);
  assert.deepEqual(slowest[0].slice(0, 3), ['eu-west', 'shopping-cart', 200]);
  assert.deepEqual(
    [1, 2].map((column) => months.reduce((sum, row) => sum + row[column], 0)),
    [923, 12],
  );
  assert.deepEqual(untested, []);
});

test("the README's query of handshakes counts neither probes nor health checks", async () => {
  const [, sql] = /firstflight sql "([^"]+ FROM handshakes[^"]+)"/.exec(readFileSync(packagePath('README.md'), 'utf8'));
  const counts = (await valuesOf(sql)).map((row) => row.at(-1));
  assert.equal(
    counts.reduce((sum, count) => sum + count),
    923,
  );
});

test('the pandas recipe gives right medians, and keeps NULLs, booleans, text and large numbers', async () => {
  const [, recipe] = /```python\n([^]*?)```/.exec(manual);
  const checks = `
assert (rows.resumed.sum(), rows.resumed.isna().sum(), (~rows.had_request).sum()) == (99, 12, 12)
assert rows.time.min() == pd.Timestamp("${at(1)}") and set(rows.tls_version) == {"1.3"}
odd = query("SELECT 'NA' AS a, '0012e5' AS b, '=a,\\"b\\"\\n' AS c, '' AS d, if(number = 1, NULL, 18446744073709551615) AS e FROM numbers(2)")
assert odd.iloc[0].tolist() == ["NA", "0012e5", '=a,"b"\\n', "", 2**64 - 1] and odd.e[1] is pd.NA, odd`;
  const PYTHONPATH = dirname(await toolbox.ensure(pandas));
  const env = { ...process.env, PYTHONPATH, PATH: `${packageRoot}:${process.env.PATH}` };
  const options = { input: recipe + checks, cwd: dirname(config.file), env, timeoutMs: 300_000 };
  const { stdout } = await run(await toolbox.ensure(python), ['-'], options);
  assert.match(stdout, /treatment +20\.0\n2 +control +50\.0\n/);
});

test("the Grafana dashboard's queries give the right answers", async () => {
  const panels = grafanaPanels('ecdsa-rollout', start, start + 4 * 864e5);
  const results = await Promise.all(panels.map(({ sql }) => valuesOf(sql)));
  const [p50, p95, traffic, failed, resumed, stages, reasons, visits, tls, edges, ...untested] = results;
  const near = (series: any[][], name: string, expected: number) => {
    const value = series.find((row) => row[1] === name)[2];
    assert.ok(Math.abs(value / expected - 1) < 0.02, `${value} is not about ${expected}`);
  };
  near(p50, 'treatment', 20);
  near(p95, 'treatment', 21.8);
  near(traffic, 'treatment', 413);
  near(failed, 'treatment', 1200 / 413);
  near(resumed, 'control', 9900 / 508);
  near(visits, 'eu-west', 1100 / 12);
  near(tls, 'eu-west control', 10);
  assert.deepEqual(
    stages.map((row) => row[1]),
    ['advance', 'set'],
  );
  assert.deepEqual(reasons, [['Firefox', 'certificate rejected', 'treatment', 12, 100, '1']]);
  assert.deepEqual([edges[0][0], untested], ['edge-1', []]);
  assert.deepEqual(await valuesOf(grafana.templating.list[1].query), [['ecdsa-rollout'], ['another']]);
});
