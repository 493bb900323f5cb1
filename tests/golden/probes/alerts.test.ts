import assert from 'node:assert/strict';
import { readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { metricHelp } from '../../../probes/monitor/scrape.ts';
import { packagePath, packageRoot } from '../../../infra/files.ts';
import { run } from '../../../infra/process/child.ts';
import { promtool } from '../../../infra/tools/links.ts';
import { scratchDir } from '../../support/basics.ts';
import { codeBlocks } from '../../support/docs.ts';
import { toolbox } from '../../support/tools.ts';

const [rulesFile, casesFile] = [
  packagePath('probes/monitor/alerts.yml'),
  packagePath('tests/golden/probes/alerts/cases.yml'),
];
const rules = readFileSync(rulesFile, 'utf8');

test('promtool finds that the rules alert when they should, and only then', async () => {
  const program = await toolbox.ensure(promtool);
  for (const args of [
    ['check', 'rules', rulesFile],
    ['test', 'rules', casesFile],
  ]) {
    const { code, stdout, stderr } = await run(program, args, { mayFail: true, timeoutMs: 300_000 });
    assert.equal(code, 0, stdout + stderr);
  }
});

test("promtool takes the manual's Prometheus config, and finds the rules by it", async () => {
  const cwd = scratchDir();
  symlinkSync(packageRoot, join(cwd, 'firstflight'));
  writeFileSync(
    join(cwd, 'prometheus.yml'),
    codeBlocks('yaml').find(({ value }) => value.includes('scrape_configs')).value,
  );
  const { stdout } = await run(await toolbox.ensure(promtool), ['check', 'config', 'prometheus.yml'], { cwd });
  assert.match(stdout, /SUCCESS: [1-9]\d* rules found/);
});

test('every rule has a case, and reads only metrics that exist', () => {
  const cases = readFileSync(casesFile, 'utf8');
  for (const [, alert] of rules.matchAll(/alert: (\w+)/g)) assert.ok(cases.includes(`alertname: ${alert}\n`), alert);
  for (const [metric] of rules.matchAll(/\b(firstflight|probe)_\w+/g)) assert.ok(metric in metricHelp, metric);
});
