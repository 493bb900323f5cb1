// Installs what the tests need, then runs them. Arguments pick files by a part of their path, and --except=PART
// leaves some out. With none picked, all but tests/long run.
import { execFileSync } from 'node:child_process';
import { chmodSync, globSync, writeFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { run } from 'node:test';
import { spec } from 'node:test/reporters';
import { parseArgs } from 'node:util';
import { packageRoot } from '../infra/files.ts';
import { scratchDir } from './support/basics.ts';
import { installTestTools, toolbox } from './support/tools.ts';

/** Files start in this order, the longest first, so that no core is left idle at the end. */
const order = [
  /e2e\/(collector\/faults|proxy|certs\/bad|store)|probes\/journey-|lts-engine|verdict-recent/,
  /e2e|integration\/(collector|experiment|probes|web)/,
  /integration/,
  /./,
];
const rankOf = (file: string) => order.findIndex((pattern) => pattern.test(file));

/**
 * The tests start thousands of Node processes. conda-forge's Node has no startup snapshot, so each of them would compile
 * Node's own modules again. This makes the snapshot that other builds have inside: it holds none of our code.
 */
function useStartupSnapshot() {
  const dir = scratchDir();
  // Some tests run Node as another user.
  chmodSync(dir, 0o755);
  const [script, blob] = [join(dir, 'empty.js'), join(dir, 'node.blob')];
  writeFileSync(script, '');
  execFileSync(process.execPath, ['--snapshot-blob', blob, '--build-snapshot', script]);
  chmodSync(blob, 0o644);
  process.env.NODE_OPTIONS = `${process.env.NODE_OPTIONS ?? ''} --snapshot-blob=${JSON.stringify(blob)}`;
}

const { values, positionals: filters } = parseArgs({
  options: { except: { type: 'string', multiple: true, default: [] } },
  allowPositionals: true,
});
const files = globSync('tests/**/*.test.ts', { cwd: packageRoot })
  .filter((file) =>
    filters.length === 0 ? !file.startsWith('tests/long/') : filters.some((filter) => file.includes(filter)),
  )
  .filter((file) => !values.except.some((part) => file.includes(part)))
  .sort((a, b) => rankOf(a) - rankOf(b) || a.localeCompare(b));
if (files.length === 0) throw new Error(`no test file matches ${filters.join(' ')}`);

// Most files spend half their time waiting for a timer of the product's, so a core serves two of them. A long test keeps
// two cores busy by itself, and would miss its deadlines beside others.
const concurrency = files.some((file) => file.startsWith('tests/long/'))
  ? Math.ceil(availableParallelism() / 2)
  : Math.min(2 * availableParallelism() + 1, 12);

if (filters.length === 0) await installTestTools();
process.chdir(packageRoot);
// What the test files share lasts for one run, so it cannot hide a change.
process.env.TEST_RUN_DIR = scratchDir();
process.env.NODE_COMPILE_CACHE = join(toolbox.cacheDir, 'compiled');
if (!process.features.cached_builtins) useStartupSnapshot();
run({ files, concurrency, timeout: 1_200_000 })
  .on('test:fail', () => (process.exitCode = 1))
  .compose(spec)
  .pipe(process.stdout);
