// A program that follows the user docs keeps working. Each fixture has the names that one release's docs show, with the
// JSON fields of the two type files that they refer to. A name may go only if CHANGELOG.md retires it.
import assert from 'node:assert/strict';
import { globSync, readFileSync } from 'node:fs';
import { test } from 'node:test';
import { packagePath, packageRoot } from '../../../infra/files.ts';
import { commandsOf, configKeysOf, metricNamesOf, runningSurfaceOf } from '../../support/surface.ts';

const releases = globSync(packagePath('tests/fixtures/surface-*.json')).map((file) =>
  JSON.parse(readFileSync(file, 'utf8')),
);

/** The names in the first column of the tables under "Retired names". */
function retiredIn(changelog: string) {
  const sections = changelog.split(/^#+ /m).filter((section) => section.startsWith('Retired names'));
  const cells = sections.flatMap((section) => section.match(/^\|[^|]*/gm) ?? []);
  return cells.flatMap((cell) => [...cell.matchAll(/`([^`]+?)\/?`/g)].map(([, name]) => name));
}

/** A name also stands for those below it: a command's flags, a section's keys, a folder's files. */
const standsFor = (retired: string, name: string) =>
  name.startsWith(retired) && /^($|[ ./[{])/.test(name.slice(retired.length));

function missing(present: Record<string, string[]>, changelog = readFileSync(packagePath('CHANGELOG.md'), 'utf8')) {
  const retired = retiredIn(changelog);
  return Object.entries(present).flatMap(([kind, names]) => {
    const documented: string[] = releases.flatMap((release) => release[kind]);
    assert.ok(documented.length > 0, `no fixture lists ${kind}`);
    return documented.filter((name) => !names.includes(name) && !retired.some((one) => standsFor(one, name)));
  });
}

const assertKept = (present: Record<string, string[]>) =>
  assert.deepEqual(missing(present), [], `keep these, or retire them in CHANGELOG.md:\n${missing(present).join('\n')}`);

test('a documented name is missed unless the changelog retires it, or the name above it', () => {
  const config = releases.flatMap((release) => release.config).filter((name) => !/^(web\.sql|web\.hosts)/.test(name));
  const changelog = '### Changed\n| `web.hosts` |\n### Retired names\n| `web.sql`, `web.host` | `web.hosts` |\n';
  assert.deepEqual([...new Set(missing({ config }, changelog))], ['web.hosts']);
});

test('the documented commands and flags are there', async () => assertKept({ commands: await commandsOf() }));

test('the documented config keys are there', async () => assertKept({ config: await configKeysOf(packageRoot) }));

test('the documented metric names are there', () => assertKept({ metrics: metricNamesOf(packageRoot) }));

test('the documented JSON fields, routes, labels, columns, queries and rendered files are there', async () =>
  assertKept(await runningSurfaceOf(packageRoot)));
