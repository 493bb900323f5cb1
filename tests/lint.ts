// The formatter and the linter on all code, and the type checker on the source.
import { globSync } from 'node:fs';
import { dirname } from 'node:path';
import { packageRoot } from '../infra/files.ts';
import { run } from '../infra/process/child.ts';
import { cargoCommand } from '../infra/tools/toolchains.ts';
import { toolbox } from './support/tools.ts';

/** Checks run side by side, so each prints its output once it has ended. */
async function check(command, args, options = {}) {
  const settings = { cwd: packageRoot, timeoutMs: 1_800_000, mayFail: true, ...options };
  const { code, stdout, stderr } = await run(command, args, settings);
  console.error(`$ ${command} ${args.join(' ')}\n${stdout}${stderr}`.trimEnd());
  if (code !== 0) process.exitCode = 1;
}

async function allButEslint() {
  await check('prettier', ['--check', '--cache', '--cache-strategy', 'content', '--log-level', 'warn', '.']);
  await check('tsc', ['--incremental', '--tsBuildInfoFile', 'node_modules/.cache/tsc.json']);
  await check('node', ['tests/layout.ts']);
  const cargo = await cargoCommand(toolbox);
  for (const manifest of globSync('{bench,probes,proxy}/*/Cargo.toml', { cwd: packageRoot })) {
    const options = { cwd: `${packageRoot}/${dirname(manifest)}`, env: cargo.env };
    await check(cargo.command, ['fmt', '--check'], options);
    await check(cargo.command, ['clippy', '--quiet', '--locked', '--all-targets', '--', '-D', 'warnings'], options);
  }
}

// ESLint's own cache would miss a fault that a change of another file's types causes.
await Promise.all([check('eslint', ['--max-warnings', '0', '.']), allButEslint()]);
