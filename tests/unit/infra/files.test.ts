import assert from 'node:assert/strict';
import { lstatSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { requireWritable, writeUserFile } from '../../../infra/files.ts';
import { scratchDir } from '../../support/basics.ts';

test('a result is written through a link, as /dev/stdout is one, and the link stays', () => {
  const dir = scratchDir();
  const [link, target] = [join(dir, 'link'), join(dir, 'target')];
  writeUserFile(target, 'old');
  symlinkSync(target, link);
  requireWritable(link);
  writeUserFile(link, 'new');
  assert.deepEqual([lstatSync(link).isSymbolicLink(), readFileSync(target, 'utf8')], [true, 'new']);
});

test('a folder, or a path in a missing one, is refused before the work', () => {
  const dir = scratchDir();
  assert.throws(() => requireWritable(dir), /it is a folder$/);
  assert.throws(() => requireWritable(join(dir, 'missing/report.html')), /its folder does not exist$/);
});
