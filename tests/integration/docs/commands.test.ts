// Runs the docs' commands on one stack, each once. tests/unit/docs parses them all, also those that are left out here.
import assert from 'node:assert/strict';
import { cpSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { after, test } from 'node:test';
import { packagePath } from '../../../infra/files.ts';
import { run } from '../../../infra/process/child.ts';
import { scratchDir } from '../../support/basics.ts';
import { firstflight } from '../../support/cli.ts';
import { callsOf, faultsIn } from '../../support/docs.ts';
import { startUp } from '../../support/stack.ts';

const leftOut = [
  // These keep browsers or a load generator busy, and have tests of their own.
  /^(demo|probe|compare|bench)\b/,
  // These run until they are stopped.
  /^(up(?! --check)|rollout auto)\b/,
  // These need the user's own Envoy or gateway. tests/long/experiment/runbook.test.ts runs the runbook's.
  /^(attach|detach|init .*--(envoy|gateway))\b/,
];

const stack = await startUp({ edge: { workers: 1 } });
after(stack.stop);
cpSync(join(stack.dir, 'rsa'), stack.dir, { recursive: true });
symlinkSync(packagePath('queries'), join(stack.dir, 'queries'));

async function runCommand({ args }: { args: string[] }) {
  const { code, stdout, stderr } = await firstflight(args, { cwd: args[0] === 'init' ? scratchDir() : stack.dir });
  // The stack has had no visitors, so "no answer yet" is right where a command judges them.
  const expected = /^(verdict|rollout plan)\b/.test(args.join(' ')) ? 3 : 0;
  assert.equal(code, expected, `firstflight ${args.join(' ')} exits ${code}\n${stdout}${stderr}`);
}

test("the docs' commands work", async () => {
  const calls = new Map(callsOf('firstflight').map((call) => [call.args.join(' '), call]));
  const runnable = [...calls]
    .filter(([line]) => !leftOut.some((pattern) => pattern.test(line)))
    .map(([, call]) => call);
  assert.deepEqual(await faultsIn(runnable, runCommand), []);
});

test('a command that parses and does not work is found', () =>
  assert.rejects(runCommand({ args: ['query', 'compare-by-clients'] }), /exits 2/));

test("the docs' requests to the store and the web app are answered", async () => {
  const ours = { '127.0.0.1:8080': stack.endpoints.web, '127.0.0.1:8123': stack.endpoints.store };
  const faults = await faultsIn(callsOf('curl'), ({ args }) => {
    const { host } = new URL(args.find((arg) => /^https?:/.test(arg)));
    assert.ok(ours[host], `${host} stands for no part of the stack`);
    const words = args.map((arg) =>
      arg
        .replace(host, ours[host])
        .replace(/\$\(cat (\S+)\)/, (_, file) => readFileSync(join(stack.dir, file), 'utf8').trim()),
    );
    return run('curl', ['--fail-with-body', '--noproxy', '*', ...words]);
  });
  assert.deepEqual(faults, []);
});
