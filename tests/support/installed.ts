import assert from 'node:assert/strict';
import { chmodSync, mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { scratchDir } from './basics.ts';
import { ordinaryUser, run } from './install.ts';

const slow = { timeoutMs: 540_000 };

/** The package as users get it: outside the checkout, in a path with spaces, run by an ordinary user. */
export async function installFrom(spec: string) {
  const user = await ordinaryUser();
  const parent = scratchDir();
  chmodSync(parent, 0o755);
  const dir = join(parent, 'my site (new)');
  mkdirSync(dir);
  writeFileSync(join(dir, 'package.json'), '{}');
  await run('npm', ['install', '--prefer-offline', '--no-audit', '--allow-git=all', spec], { cwd: dir, ...slow });
  await user.own(dir);
  const listing = async () => (await run('find', ['node_modules', '-printf', '%p %s %T@\n'], { cwd: dir })).stdout;
  const installed = await listing();
  return {
    dir,
    firstflight: (...args: string[]) =>
      user.run('node_modules/.bin/firstflight', args, { cwd: dir, mayFail: true, ...slow }),
    assertUntouched: async () => assert.ok((await listing()) === installed, 'something was written in node_modules'),
  };
}
