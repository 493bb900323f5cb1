import assert from 'node:assert/strict';
import { execFileSync, spawn } from 'node:child_process';
import { truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { z } from 'zod';
import { loadConfig, parsePartialConfig } from '../../../model/config/index.ts';
import { readUserText } from '../../../model/text.ts';
import { parseYaml } from '../../../model/yaml.ts';
import { scratchDir } from '../../support/basics.ts';

const lines = (count: number, line: (n: number) => string) =>
  Array.from({ length: count }, (_, n) => line(n)).join('\n');

function refusal(text: string): string {
  try {
    parsePartialConfig(text, 'f.yaml');
  } catch (error) {
    assert.equal(error.exitCode, 2, error.stack);
    assert.ok(error.message.length < 8000, `${error.message.length} characters`);
    return error.message;
  }
  assert.fail('it was accepted');
}

test('a file or a device past the limit is refused, and one at the limit is read', () => {
  const file = join(scratchDir(), 'big.yaml');
  writeFileSync(file, '#'.repeat(1 << 20));
  assert.throws(() => loadConfig(file), /hostname: is missing/);
  truncateSync(file, 600e6);
  for (const path of [file, '/dev/zero']) assert.throws(() => loadConfig(path), /larger than the limit of 1 MiB$/);
  assert.equal(readUserText('/dev/null', 'it'), '');
});

test('a pipe is read to its end', () => {
  const pipe = join(scratchDir(), 'pipe');
  execFileSync('mkfifo', [pipe]);
  spawn('sh', ['-c', '(echo one; sleep 0.1; echo two) > "$0"', pipe]);
  assert.equal(readUserText(pipe, 'it'), 'one\ntwo\n');
});

test('of many mistakes the first twenty are shown, and the rest counted', () => {
  const said = refusal(lines(20_000, (n) => `key${n}: 1`)).split('\n');
  assert.deepEqual([said.length, said.at(-1)], [21, 'f.yaml: and 19,980 more']);
  assert.match(said[19], /^f\.yaml:20: key19: unknown key/);
  assert.match(refusal(`aliases:\n${lines(5000, () => '- [1]')}`), /and 4,980 more$/);
  assert.match(refusal(`? ${'k'.repeat(100_000)}\n: 1`), /unknown key/);
});

test('aliases that multiply, loop or abound are refused, and ordinary ones work', () => {
  const tenfold = (wrap: (aliases: string) => string) =>
    `a0: &a0 { x: 1 }\n${lines(12, (n) => `a${n + 1}: &a${n + 1} ${wrap(Array(10).fill(`*a${n}`).join(', '))}`)}`;
  for (const wrap of [(aliases) => `[${aliases}]`, (aliases) => `{ <<: [${aliases}] }`]) {
    assert.match(
      refusal(tenfold(wrap)),
      /^f\.yaml:\d+: with its aliases written out, it is larger than the limit of 1 MiB/,
    );
  }
  assert.match(refusal('aliases: &a [*a]'), /inside its own anchor/);
  assert.match(refusal('aliases: *a'), /no anchor of this name/);
  assert.match(refusal(`- &a 1\n${lines(5000, () => '- *a')}`), /limit of 5,000 anchors and aliases/);
  const merged = parseYaml('f.yaml', `- &a { x: 1 }\n${lines(300, () => '- { <<: *a }')}`, z.array(z.any()));
  assert.deepEqual(merged, Array(301).fill({ x: 1 }));
});

test('too many arms, certificates or aliases are refused', () => {
  const arms = lines(51, (n) => `    a${n}: { certificates: [rsa], percent: 0 }`);
  assert.equal(
    refusal(`experiment:\n  name: e\n  arms:\n${arms}`),
    'f.yaml:3: experiment.arms: has more than the limit of 50 entries',
  );
  assert.match(refusal(`certificates:\n${lines(501, (n) => `  c${n}: { chain: c }`)}`), /limit of 500 entries$/);
  const aliases = (count: number) => `aliases:\n${lines(count, (n) => `- a${n}.example.com`)}`;
  assert.match(refusal(aliases(2001)), /limit of 2,000 entries$/);
  assert.equal(parsePartialConfig(aliases(2000), 'f.yaml').aliases.length, 2000);
});

test('deep nesting is refused', () => {
  for (const depth of [300, 20_000])
    assert.match(refusal(`a: ${'['.repeat(depth)}${']'.repeat(depth)}`), /nested too deeply/);
});
