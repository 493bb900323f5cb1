import { test } from 'node:test';
import { packagePath } from '../../../infra/files.ts';
import { run } from '../../../infra/process/child.ts';
import { cargoCommand } from '../../../infra/tools/toolchains.ts';
import { toolbox } from '../../support/tools.ts';

test("the module's unit and property tests pass", async () => {
  const { command, env } = await cargoCommand(toolbox);
  await run(command, ['test', '--locked', '--quiet'], { cwd: packagePath('proxy/module'), env, timeoutMs: 590_000 });
});
