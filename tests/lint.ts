// The formatter and the linter on all code, and the type checker on the source.
import { spawnSync } from 'node:child_process';
import { globSync } from 'node:fs';
import { dirname } from 'node:path';
import { packageRoot } from '../infra/files.ts';
import { cargoCommand } from '../infra/tools/toolchains.ts';
import { toolbox } from './support/tools.ts';

function check(command, args, options = {}) {
  console.error(`$ ${command} ${args.join(' ')}`);
  const { status } = spawnSync(command, args, { cwd: packageRoot, stdio: 'inherit', ...options });
  if (status !== 0) process.exitCode = 1;
}

check('prettier', ['--check', '--log-level', 'warn', '.']);
check('tsc', []);
check('eslint', ['--max-warnings', '0', '.']);
check('node', ['tests/layout.ts']);

const cargo = await cargoCommand(toolbox);
for (const manifest of globSync('{bench,probes,proxy}/*/Cargo.toml', { cwd: packageRoot })) {
  const options = { cwd: `${packageRoot}/${dirname(manifest)}`, env: cargo.env };
  check(cargo.command, ['fmt', '--check'], options);
  check(cargo.command, ['clippy', '--quiet', '--locked', '--all-targets', '--', '-D', 'warnings'], options);
}
