// Programs keep working: every name that a release had is still there. Add a fixture at each release, and edit none.
import assert from 'node:assert/strict';
import { globSync, readFileSync } from 'node:fs';
import { test } from 'node:test';
import { packagePath, packageRoot } from '../../../infra/files.ts';
import { commandsOf, configKeysOf, metricNamesOf, runningSurfaceOf } from '../../support/surface.ts';

const releases = globSync(packagePath('tests/fixtures/surface-*.json')).map((file) =>
  JSON.parse(readFileSync(file, 'utf8')),
);

function assertKept(present: Record<string, string[]>) {
  const gone = Object.entries(present).flatMap(([kind, names]) => {
    const released: string[] = releases.flatMap((release) => release[kind]);
    assert.ok(released.length > 0, `no fixture lists ${kind}`);
    return released.filter((name) => !names.includes(name)).map((name) => `${kind}: ${name}`);
  });
  assert.deepEqual(gone, []);
}

test('the released commands and flags are there', async () => assertKept({ commands: await commandsOf(packageRoot) }));

test('the released config keys are there', async () => assertKept({ config: await configKeysOf(packageRoot) }));

test('the released metric names are there', () => assertKept({ metrics: metricNamesOf(packageRoot) }));

test('the released JSON fields, routes, labels, columns, queries and rendered files are there', async () =>
  assertKept(await runningSurfaceOf(packageRoot)));
