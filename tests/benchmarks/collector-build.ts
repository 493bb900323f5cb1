// The CPU time of the collector's first build, with an empty build cache: `plain` is Go's defaults, `fast` the product's.
// A folder as the last argument keeps the programs, for FIRSTFLIGHT_COLLECTOR and the benchmark `backlog`.
import { readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { buildCollector, fastBuild } from '../../infra/tools/go-build.ts';
import { Toolbox } from '../../infra/tools/toolbox.ts';
import { scratchDir } from '../support/basics.ts';

const tunings = { plain: { flags: [], env: {} }, fast: fastBuild };
const [names = 'plain,fast', folder = scratchDir()] = process.argv.slice(2);

/** Of the children that have ended. */
function cpuSeconds() {
  const fields = readFileSync('/proc/self/stat', 'utf8').split(') ').at(-1).split(' ');
  return (Number(fields[13]) + Number(fields[14])) / 100;
}

const spent: Record<string, number> = {};
for (const name of names.split(',')) {
  const before = cpuSeconds();
  const toolbox = new Toolbox({ ...process.env, GOCACHE: scratchDir() }, console.error);
  await buildCollector(toolbox, join(resolve(folder), name), tunings[name]);
  spent[name] = cpuSeconds() - before;
  console.log(`${name}: ${spent[name].toFixed(0)} CPU-seconds`);
}
if (spent.plain && spent.fast)
  console.log(`fast / plain: ${(spent.fast / spent.plain).toFixed(2)} (target: at most 0.67)`);
