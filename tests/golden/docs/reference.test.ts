// The pages of docs/reference hold, between two markers, what tests/support/reference.ts generates.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { Command } from 'commander';
import { z } from 'zod';
import { wholeProgram } from '../../../app/cli/program.ts';
import { packagePath, packageRoot } from '../../../infra/files.ts';
import { assertGolden } from '../../support/basics.ts';
import { columnReference, commandReference, configReference, metricReference } from '../../support/reference.ts';
import { startStore } from '../../support/store.ts';
import { configKeysOf } from '../../support/surface.ts';

const markers = /(<!-- Generated[^>]*-->)[^]*(<!-- End of the generated part -->)/;

function assertPage(name: string, generated: string) {
  const file = packagePath(`docs/reference/${name}.md`);
  const page = readFileSync(file, 'utf8');
  assert.match(page, markers);
  assertGolden(
    file,
    page.replace(markers, (_, start, end) => `${start}\n\n${generated}\n\n${end}`),
  );
}

test('the reference has every key of the config and of a journey', () => assertPage('config', configReference()));

test('the reference has every command and flag', async () =>
  assertPage('commands', commandReference(await wholeProgram())));

test('the reference has every metric and alert', async () => assertPage('metrics', await metricReference()));

test('the reference has every public view, column and named query', async (t) => {
  const { reader, stop } = await startStore();
  t.after(stop);
  assertPage('columns', await columnReference(reader));
});

test('the generator misses no key that the parser takes', async () => {
  const page = configReference();
  const lastSteps = (await configKeysOf(packageRoot)).map((key) => key.split('.').at(-1));
  assert.ok(lastSteps.includes('rtt'));
  assert.deepEqual(
    lastSteps.filter((key) => !new RegExp(`[\`.]${key}[\`.]`).test(page)),
    [],
  );
});

test('a flag or a key without a description is refused', () => {
  const program = new Command('firstflight').description('does it').option('--bare');
  assert.throws(() => commandReference(program), /`--bare` has no description/);
  const section = z.strictObject({ inner: z.strictObject({ bare: z.int().default(1) }) }).describe('A section.');
  assert.throws(() => configReference(z.strictObject({ section })), /`inner.bare` has no description/);
});
