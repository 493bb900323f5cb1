import assert from 'node:assert/strict';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { cachedTool, hashSources, verifyDownload } from '../../../infra/tools/cached.ts';
import { envoy } from '../../../infra/tools/catalog.ts';
import { Toolbox } from '../../../infra/tools/toolbox.ts';
import { scratchDir } from '../../support/basics.ts';

const toolboxOn = (cache: string, env = {}) => new Toolbox({ FIRSTFLIGHT_CACHE: cache, ...env }, () => {});
const widget = (make, extra = {}) =>
  cachedTool({
    name: 'widget',
    setting: 'WIDGET',
    file: 'bin',
    key: () => '1',
    obstacle: async () => undefined,
    make,
    ...extra,
  });

test('two first runs at once install once', async () => {
  const cache = scratchDir();
  let installs = 0;
  const tool = widget(async (dir) => writeFileSync(join(dir, 'bin'), String(++installs)));
  const [first, second] = await Promise.all([toolboxOn(cache).ensure(tool), toolboxOn(cache).ensure(tool)]);
  assert.equal(first, second);
  assert.equal(installs, 1);
});

test('what an interrupted install left is never used', async () => {
  const cache = scratchDir();
  const interrupted = widget(async (dir) => {
    writeFileSync(join(dir, 'bin'), 'half');
    throw new Error('cut off');
  });
  await assert.rejects(toolboxOn(cache).ensure(interrupted), /cut off/);
  assert.equal(await toolboxOn(cache).find(interrupted), undefined);
  const whole = widget(async (dir) => {
    assert.deepEqual(readdirSync(dir), []);
    writeFileSync(join(dir, 'bin'), 'whole');
  });
  assert.equal(readFileSync(await toolboxOn(cache).ensure(whole), 'utf8'), 'whole');
});

test('a setting wins, and a wrong one is named', async () => {
  const tool = widget(() => assert.fail('installed'));
  assert.equal(await toolboxOn(scratchDir(), { WIDGET: '/bin/sh' }).ensure(tool), '/bin/sh');
  await assert.rejects(toolboxOn(scratchDir(), { WIDGET: '/no/such' }).ensure(tool), /WIDGET is \/no\/such/);
});

test('what cannot be installed is explained', async () => {
  const tool = widget(() => assert.fail('installed'), { obstacle: async () => 'Run: sudo apt-get install -y widget' });
  await assert.rejects(toolboxOn(scratchDir()).ensure(tool), /widget is missing. Run: sudo apt-get install -y widget/);
});

test('where a needed tool cannot be had, nothing is installed and every obstacle is named', async () => {
  const tool = (name: string, obstacle?: string) =>
    widget(() => assert.fail('installed'), { name, obstacle: async () => obstacle });
  const [needed, optional] = [[tool('easy'), tool('hard', 'Get Go.')], [tool('extra', 'Get Rust.')]];
  await assert.rejects(toolboxOn(scratchDir()).ensureAll(needed, optional), {
    message: 'hard is missing. Get Go.\nextra is missing. Get Rust.',
  });
  await toolboxOn(scratchDir()).ensureAll([], optional);
});

test('an Envoy on PATH is taken only if its version fits', async () => {
  for (const [version, fits] of [
    ['1.40.9', true],
    ['1.31.0', false],
  ]) {
    const bin = scratchDir();
    writeFileSync(join(bin, 'envoy'), `#!/bin/sh\necho envoy version: abc/${version}/Clean/RELEASE/BoringSSL`, {
      mode: 0o755,
    });
    assert.equal(await toolboxOn(scratchDir(), { PATH: bin }).find(envoy), fits ? join(bin, 'envoy') : undefined);
  }
});

test("a build's key follows its sources, not their place", () => {
  const [one, other] = [scratchDir(), scratchDir()];
  for (const dir of [one, other]) writeFileSync(join(dir, 'main.go'), 'package main');
  assert.equal(hashSources(one), hashSources(other));
  writeFileSync(join(other, 'main.go'), 'package main ');
  assert.notEqual(hashSources(one), hashSources(other));
});

test('a download with another digest is refused', async () => {
  const file = join(scratchDir(), 'wheel');
  writeFileSync(file, 'abc');
  const digest = Buffer.from('ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad', 'hex');
  await verifyDownload(file, 'sha256', digest);
  writeFileSync(file, 'abd');
  await assert.rejects(verifyDownload(file, 'sha256', digest), /does not have the pinned sha256/);
});

test("what is timed waits for another firstflight's build, and not for one that was interrupted", async () => {
  const cache = scratchDir();
  const [begun, noticed] = [Promise.withResolvers<void>(), Promise.withResolvers<void>()];
  let isOver = false;
  const tool = widget(async () => {
    begun.resolve();
    await noticed.promise;
    isOver = true;
    throw new Error('cut off');
  });
  const building = assert.rejects(toolboxOn(cache).ensure(tool), /cut off/);
  await begun.promise;
  await new Toolbox({ FIRSTFLIGHT_CACHE: cache }, () => noticed.resolve()).awaitBuilds();
  assert.ok(isOver);
  await building;
  await new Toolbox({ FIRSTFLIGHT_CACHE: cache }, assert.fail).awaitBuilds();
});
