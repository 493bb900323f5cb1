// Installs what the tests need, then runs them. Arguments pick files by a part of their path; without any, all
// but tests/long run.
import { spawnSync } from 'node:child_process';
import { globSync } from 'node:fs';
import { packageRoot } from '../infra/files.ts';
import { installTestTools, toolbox } from './support/tools.ts';

const filters = process.argv.slice(2);
const files = globSync('tests/**/*.test.ts', { cwd: packageRoot })
  .filter((file) =>
    filters.length === 0 ? !file.startsWith('tests/long/') : filters.some((filter) => file.includes(filter)),
  )
  .sort();
if (files.length === 0) throw new Error(`no test file matches ${filters.join(' ')}`);

if (filters.length === 0) await installTestTools();
const args = ['--test', '--test-concurrency=3', '--test-timeout=1200000', '--test-reporter=spec', ...files];
const env = { ...process.env, NODE_COMPILE_CACHE: `${toolbox.cacheDir}/compiled` };
process.exitCode = spawnSync(process.execPath, args, { cwd: packageRoot, env, stdio: 'inherit' }).status ?? 1;
