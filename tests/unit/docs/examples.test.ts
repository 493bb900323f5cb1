// The docs' commands and YAML go through the real parsers. tests/integration/docs runs the commands.
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import type { Command } from 'commander';
import { parse, stringify } from 'yaml';
import { wholeProgram } from '../../../app/cli/program.ts';
import { parseConfig } from '../../../model/config/index.ts';
import { readYamlJourney } from '../../../probes/journeys/yaml.ts';
import { resolveDevice } from '../../../probes/link/device.ts';
import { resolveNetwork } from '../../../probes/link/profiles.ts';
import { readNetworks } from '../../../store/naming/network-files.ts';
import { scratchDir } from '../../support/basics.ts';
import { writeConfig } from '../../support/config.ts';
import { callsOf, codeBlocks, faultsIn, nodes, splitScript } from '../../support/docs.ts';

/** Replaces each action. `probe` and `compare` resolve their networks and devices only when they run. */
function disarm(command: Command) {
  command.configureOutput({ writeOut() {}, writeErr() {} }).commands.forEach(disarm);
  if (command.commands.length > 0) return;
  command.action(() => {
    if (!['probe', 'compare'].includes(command.name())) return;
    const { network = [], device = [] } = command.opts();
    for (const name of [network].flat()) resolveNetwork(name);
    for (const name of [device].flat()) resolveDevice(name);
  });
}

const program = await wholeProgram();
disarm(program);

async function parseCommand({ args }: { args: string[] }) {
  await program.parseAsync(args, { from: 'user' }).catch((error) => {
    if (error.exitCode !== 0) throw error;
  });
}

const dir = scratchDir();
/** As `init --envoy` names them for the runbook's two sites. */
const runbookCertificates = ['shop', 'api'].flatMap((site) =>
  ['rsa', 'ecdsa'].map((key) => [`${site}.example.com-${key}`, { chain: key }]),
);
const base = parse(writeConfig(dir, { certificates: Object.fromEntries(runbookCertificates) }));
/** Top-level keys of other programs' files: Kubernetes, Flagger and Prometheus. */
const foreignKeys = ['apiVersion', 'analysis', 'scrape_configs'];

/** A fragment of a config is tried within a whole one, whose keys it replaces one by one. */
function loadYaml({ value: text }: { value: string }) {
  if (foreignKeys.some((key) => new RegExp(`^${key}:`, 'm').test(text))) return;
  const [example, file] = [parse(text), join(dir, 'example.yaml')];
  if (example.steps) return (writeFileSync(file, text), readYamlJourney(file));
  if (example.hostname && example.experiment) return parseConfig(text, file);
  const around = example.edge?.envoy_config || example.edge?.gateway ? { ...base, edge: {} } : base;
  const sections = Object.entries<any>(example).map(([key, value]) => [
    key,
    typeof around[key] === 'object' ? { ...around[key], ...value } : value,
  ]);
  return parseConfig(stringify({ ...around, ...Object.fromEntries(sections) }), file);
}

test('the command line takes every command in a code block', async () => {
  assert.deepEqual(await faultsIn(callsOf('firstflight'), parseCommand), []);
});

test('every command and flag in a sentence exists', async () => {
  const mentions = nodes
    .filter(
      ({ type, value, page }) => type === 'inlineCode' && /^firstflight [a-z]/.test(value) && page !== 'CHANGELOG.md',
    )
    .map(({ value, where }) => ({ where, args: splitScript(value)[0].slice(1) }));
  // A sentence may leave out what is required, or put a placeholder for a value.
  const faults = await faultsIn(mentions, parseCommand);
  assert.deepEqual(
    faults.filter((fault) => /unknown (command|option)|nothing to check/.test(fault)),
    [],
  );
});

test('every config and journey loads', async () => {
  assert.deepEqual(await faultsIn(codeBlocks('yaml'), loadYaml), []);
});

test('every table of networks loads, with a label for each line', async () => {
  const file = join(dir, 'example.csv');
  const faults = await faultsIn(codeBlocks('csv'), async ({ value }) => {
    writeFileSync(file, value);
    assert.equal((await readNetworks('labels', [file])).size, value.split('\n').length - 1);
  });
  assert.deepEqual(faults, []);
});

test('no example escapes its check by another name for its language', () => {
  const strays = nodes.filter(
    ({ lang }) => /^(bash|shell|zsh|yml|clickhouse)$/i.test(lang) || /[A-Z]/.test(lang ?? ''),
  );
  assert.deepEqual(
    strays.map(({ where }) => where),
    [],
  );
});

test('a script is split as a shell splits it', () => {
  const script = `A=1 one "a #b;\nc" --d='e f' > out # don't\ntwo \\\n  x && (three | four)`;
  assert.deepEqual(splitScript(script), [['one', 'a #b;\nc', '--d=e f'], ['two', 'x'], ['three'], ['four']]);
});

test('a wrong command, flag, value, key or step is found', async () => {
  for (const [line, message] of [
    ['rollout begin', /unknown command/],
    ['verdict --segment', /unknown option/],
    ['attach', /required option/],
    ['probe --browser safari', /chromium or firefox/],
    ['compare --network 5g', /no network named 5g/],
  ] as const)
    await assert.rejects(parseCommand({ args: line.split(' ') }), message);
  assert.throws(() => loadYaml({ value: 'probe: { region: eu }' }), /did you mean probes/);
  assert.throws(() => loadYaml({ value: 'edge: { idle_timeout: 5 }' }), /a duration with its unit/);
  assert.throws(() => loadYaml({ value: 'steps: [{ goto: / }, { tap: a }]' }), /unknown key/);
});
