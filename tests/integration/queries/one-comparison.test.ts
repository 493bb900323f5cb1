// Whatever sets one arm beside another agrees with the verdict, on stages that make pooled rows disagree with it.
// Queries, views, panels and examples are found by listing them, and a column counts as a figure unless it is known not to be one.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { after, test } from 'node:test';
import { readComparison } from '../../../app/demo/comparison.ts';
import { views } from '../../../app/web/views/index.ts';
import { computeVerdict } from '../../../experiment/verdict/compute.ts';
import { packagePath } from '../../../infra/files.ts';
import { namedQueries } from '../../../queries/named.ts';
import { refreshRollups } from '../../../queries/rollups/options.ts';
import { runNamed } from '../../../queries/run.ts';
import { scopeOf } from '../../../queries/scope-options.ts';
import { nameClients } from '../../../store/naming/clients.ts';
import { grafanaPanels } from '../../support/grafana.ts';
import { fillStagedSite } from '../../support/staged-site.ts';
import { startStore } from '../../support/store.ts';
import { measured } from '../../support/verdict.ts';

const { admin, reader, config, stop } = await startStore();
after(stop);
const experiment = config.experiment.name;

/** Counts and bounds grow and shrink with an arm's share. */
const isSize =
  /(^|_)(clients|connections|handshakes|visits|pairs|failed|low|high)(_|$)|^(total|unused|unknown|measured|timed|full|resumed|silent|first_bin|count\(\))$/;
/** Numbers that say what a row is about. */
const isKey = /^(stage|from_ms|to_ms)$/;
/** Text that describes a row without telling it from others. */
const isRemark = /^(arm|too_small|compared)$|finding$/;
/** Times that a quicker edge leaves as they are. */
const isUnaffected = /^(round_trips|rest|gap)_/;

interface Difference {
  readonly column: string;
  readonly row: any;
  /** Treatment less control. */
  readonly change: number;
}

/** Every difference between the arms that a reader could take from these rows. */
function differencesIn(rows: any[]): Difference[] {
  const isFigure = (row, column: string) =>
    typeof row[column] === 'number' && !isSize.test(column) && !isKey.test(column);
  const withinRows = rows.flatMap((row) =>
    Object.keys(row).flatMap((column) => {
      const other = row[column.replace(/^control_/, 'treatment_')];
      if (!isFigure(row, column)) return [];
      if (/change|saved_each/.test(column))
        return { column, row, change: row[column] * (/saved/.test(column) ? -1 : 1) };
      return column.startsWith('control_') && typeof other === 'number'
        ? { column, row, change: other - row[column] }
        : [];
    }),
  );
  const byArm = rows.map(({ series, ...row }) => ({
    ...row,
    ...(series && { arm: series.split(' ')[1] }),
    ...(row.total > 0 && row.failed >= 0 && { failure_percent: (100 * row.failed) / row.total }),
  }));
  const keyOf = (row) =>
    JSON.stringify(
      Object.entries(row).filter(
        ([column, value]) => isKey.test(column) || (/string|boolean/.test(typeof value) && !isRemark.test(column)),
      ),
    );
  const betweenRows = [...Map.groupBy(byArm, keyOf).values()].flatMap((group) => {
    const [control, treatment] = ['control', 'treatment'].map((arm) => group.find((row) => row.arm === arm));
    if (!control || !treatment) return [];
    const columns = Object.keys(control).filter((column) => isFigure(control, column) && isFigure(treatment, column));
    return columns.map((column) => ({ column, row: control, change: treatment[column] - control[column] }));
  });
  return [...withinRows, ...betweenRows];
}

/** Every list of rows, change and statement in a view's data. */
function partsOf(data: any, found = { rows: [] as any[][], statements: new Set<string>() }, isSql = false) {
  if (typeof data === 'string' && isSql) found.statements.add(data);
  if (typeof data !== 'object' || data === null) return found;
  if (Array.isArray(data.rows) && data.rows.every((row) => 'arm' in row)) found.rows.push(data.rows);
  if (data.kind === 'measured') found.rows.push([{ change_ms: data.change_ms.estimate }]);
  // The quantiles of all handshakes include resumed ones, which gain nothing.
  for (const [key, value] of Object.entries(data)) if (key !== 'all') partsOf(value, found, isSql || key === 'sql');
  return found;
}

/** The rows of everything that the product shows, by name. */
async function everything(site) {
  const shown = new Map<string, any[]>();
  for (const query of namedQueries()) shown.set(query.name, await runNamed(admin, config, query, scopeOf(config, {})));
  for (const { title, sql } of grafanaPanels(experiment, site.fromMs, Date.now()))
    shown.set(title, await reader.rows(sql));
  const manual = readFileSync(packagePath('docs/sql.md'), 'utf8');
  for (const [, title, sql] of manual.matchAll(/^### (.*)\n[^#]*?```sql\n([^]*?)```/gm))
    shown.set(title, await reader.rows(sql));
  for (const [, sql] of readFileSync(packagePath('README.md'), 'utf8').matchAll(/firstflight sql "([^"]+)"/g))
    shown.set(`the README: ${sql}`, await reader.rows(sql));
  shown.set('the demo', await readComparison(admin));

  // As far as the second config knows, the rows have expired, so the views read the rollups.
  const expired = { ...config, store: { ...config.store, retention: { ...config.store.retention, raw: 60_000 } } };
  const loads = [
    ...Object.keys(views).map((name) => [name, config]),
    ['traffic', expired],
    ['failures', expired],
  ] as any[];
  for (const [name, own] of loads) {
    const { rows, statements } = partsOf(await views[name]({ admin, config: own, env: {} }, { from: 'all' }));
    const label = `the view ${name}${own === expired ? ' on rollups' : ''}`;
    rows.forEach((each, index) => shown.set(`${label} ${index}`, each));
    for (const [index, sql] of [...statements].entries()) shown.set(`${label}, SQL ${index}`, await admin.rows(sql));
  }
  return shown;
}

/** What is wrong with these rows, and how many differences they hold. */
function judge(rows: any[], site, gainMs: number) {
  // A row of one earlier stage by itself shows what that stage really did.
  const isEarlier = ({ stage, in_stage, time }) =>
    site.earlier.includes(Number(stage ?? in_stage)) || Date.parse(time) < site.presentMs;
  const differences = differencesIn(rows).filter(({ row }) => !isEarlier(row));
  const wrong = differences.filter(({ column, row, change }) => {
    const isTime = /(^|_)(ms|us)(_|$)|handshake_us/.test(column);
    // A gain moves handshakes to other bins, and is some share of a time.
    if (gainMs > 0 && !isTime) return !('from_ms' in row) && !/change/.test(column) && Math.abs(change) > 0.02;
    const expected = isTime && !isUnaffected.test(column) && row.resumed !== true ? -gainMs : 0;
    // Some quantiles are interpolated between neighbours, and some are read from bins that are a millisecond wide.
    return Math.abs(change / (/_us/.test(column) ? 1000 : 1) - expected) > (gainMs > 0 ? 1 : isTime ? 0.25 : 0.02);
  });
  return { count: differences.length, wrong };
}

const pooled = `SELECT arm, quantileExact(0.5)(handshake_us) / 1000 AS p50_ms, 100 * avg(outcome = 'failed') AS percent
  FROM compared_handshakes GROUP BY arm`;

for (const [seed, gainMs] of [
  [2, 0],
  [3, 2.5],
]) {
  test(`seed ${seed}: everything shows ${gainMs > 0 ? "the verdict's gain" : 'arms that are alike as alike'}`, async () => {
    const tables = await admin.rows<{ name: string }>(
      `SELECT name FROM system.tables WHERE database = currentDatabase() AND engine LIKE '%MergeTree'
         AND match(name, '^(connections|pages|stage|edge_stages|rollup_|verdict_|traffic_)')`,
    );
    for (const { name } of tables) await admin.run(`TRUNCATE TABLE ${name}`);
    const site = await fillStagedSite(admin, experiment, seed, 1000 * gainMs);
    await nameClients(admin, undefined, 0);
    await refreshRollups(admin, config);

    const { speed } = (await computeVerdict(admin, config)).comparisons[0].overall;
    assert.ok(Math.abs(measured(speed).change_ms.estimate + gainMs) < 0.05, JSON.stringify(speed));
    assert.equal(judge(await reader.rows(pooled), site, gainMs).wrong.length, 2, 'unweighted rows mislead');

    const judged = [...(await everything(site))].map(([name, rows]) => ({ name, rows, ...judge(rows, site, gainMs) }));
    const faults = judged.flatMap(({ name, wrong: [first] }) => (first ? `${name}: ${JSON.stringify(first)}` : []));
    assert.deepEqual(faults, []);
    // These have both arms and only counts. Anything else with an arm must have been compared.
    const onlyCounts = ['Connections an hour'];
    const unseen = judged.filter(({ rows, count }) => count === 0 && rows.some((row) => row.arm === 'treatment'));
    assert.deepEqual(
      unseen.map(({ name }) => name).filter((name) => !/^the (view failures|view probes|README.*count\(\))/.test(name)),
      onlyCounts,
    );
  });
}
