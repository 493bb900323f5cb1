// The faults that must cost no visitor, under an audience of known size. CI runs a short form, tests/long the full one.
import assert from 'node:assert/strict';
import { readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { cp } from 'node:fs/promises';
import { join } from 'node:path';
import { parse, stringify } from 'yaml';
import { packagePath } from '../../infra/files.ts';
import { run } from '../../infra/process/child.ts';
import { scratchDir } from './basics.ts';
import { merged } from './config.ts';

export function changeConfig({ configFile }, changes: object) {
  writeFileSync(configFile, stringify(merged(parse(readFileSync(configFile, 'utf8')), changes)));
}

export async function reload(stack, changes: object) {
  changeConfig(stack, changes);
  const { code, stdout, stderr } = await stack.cli(['reload', '--json']);
  assert.equal(code, 0, stderr);
  return JSON.parse(stdout);
}

/** Has the running `up` become a copy of this package that differs in one file. Gives `reload`'s answer. */
export async function upgrade(stack) {
  const dir = scratchDir();
  const { files } = JSON.parse(readFileSync(packagePath('package.json'), 'utf8'));
  for (const name of ['package.json', ...files.filter((each) => !each.startsWith('!'))]) {
    await cp(packagePath(name), join(dir, name), { recursive: true, filter: (path) => !path.endsWith('/target') });
  }
  symlinkSync(packagePath('node_modules'), join(dir, 'node_modules'));
  writeFileSync(join(dir, 'model', 'later.ts'), `// ${dir}\n`);
  const args = ['reload', '--json', '--config', stack.configFile];
  return JSON.parse((await run(join(dir, 'firstflight'), args, { timeoutMs: 300_000 })).stdout);
}
