import assert from 'node:assert/strict';
import { cpSync, existsSync, mkdirSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { test } from 'node:test';
import { scratchDir } from '../../support/basics.ts';
import { checkoutFiles, packageRoot, run } from '../../support/install.ts';
import { installFrom } from '../../support/installed.ts';

test('from a git URL, the demo backs out of a rollout that breaks a client', async () => {
  const repository = scratchDir();
  for (const file of await checkoutFiles()) {
    if (!existsSync(join(packageRoot, file))) continue;
    mkdirSync(dirname(join(repository, file)), { recursive: true });
    cpSync(join(packageRoot, file), join(repository, file));
  }
  const commit =
    'git init -q && git add -A && git -c user.name=test -c user.email=test@example.com commit -qm snapshot';
  await run('sh', ['-c', commit], { cwd: repository });
  const { firstflight, assertUntouched } = await installFrom(`git+file://${repository}`);

  const { code, stdout, stderr } = await firstflight('demo', '--scenario', 'broken-client', '--json');
  assert.equal(code, 0, stderr);
  assert.equal(JSON.parse(stdout).verdict.decision, 'rollback');
  await assertUntouched();
});
