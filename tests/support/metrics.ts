import assert from 'node:assert/strict';
import { run } from '../../infra/process/child.ts';
import { promtool } from '../../infra/tools/links.ts';
import { toolbox } from './tools.ts';

/** The values of the series of one metric that have these labels. */
export function valuesOf(page: string, name: string, labels: Record<string, string> = {}): number[] {
  const wanted = Object.entries(labels).map(([label, value]) => `${label}=${JSON.stringify(value)}`);
  return page
    .split('\n')
    .filter((line) => line.startsWith(`${name}{`) || line.startsWith(`${name} `))
    .filter((line) => wanted.every((pair) => line.includes(`{${pair}`) || line.includes(`,${pair}`)))
    .map((line) => Number(line.split(' ').at(-1)));
}

/** Prometheus's own parser and linter accept the page. */
export async function assertScrapable(page: string) {
  const { code, stderr } = await run(await toolbox.ensure(promtool), ['check', 'metrics'], {
    input: page,
    mayFail: true,
  });
  assert.equal(code, 0, stderr);
}
