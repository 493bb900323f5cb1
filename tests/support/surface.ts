// What other programs can depend on in a checkout, as lists of names.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { globSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Command } from 'commander';
import { wholeProgram } from '../../app/cli/program.ts';
import { readStatus } from '../../infra/host/status.ts';
import { run, spawnChild, stopChild } from '../../infra/process/child.ts';
import { loadConfig } from '../../model/config/index.ts';
import { connectStore } from '../../store/connect.ts';
import { eventually } from './basics.ts';
import { labFolder } from './stack.ts';
import { connectionRow } from './store.ts';

const sorted = (names: string[]) => [...new Set(names)].sort();

async function cliOf(root: string, cwd: string, ...args: string[]) {
  const { code, stdout, stderr } = await run(join(root, 'firstflight'), args, { cwd, mayFail: true });
  assert.ok(code !== 2 && stdout !== '', `${args.join(' ')}: ${stderr}`);
  return stdout;
}

/** Each command, with its flags and their choices. */
export async function commandsOf() {
  const program = await wholeProgram();
  const namesIn = (command: Command, path: string): string[] => [
    path,
    ...command.options.flatMap(({ long, short, argChoices = [] }) =>
      [long, short, ...argChoices.map((choice) => `${long} ${choice}`)]
        .filter(Boolean)
        .map((flag) => `${path} ${flag}`),
    ),
    ...command.commands.flatMap((child) => namesIn(child, `${path} ${child.name()}`)),
  ];
  const globalFlags = ['--help', ...program.options.map(({ long }) => long)];
  return sorted([...program.commands.flatMap((command) => namesIn(command, command.name())), ...globalFlags]);
}

/** The parser itself lists a section's keys when it is given one that it does not know. `*` is a name of the user's. */
export async function configKeysOf(root: string) {
  const { parseConfig } = await import(join(root, 'model/config/index.ts'));
  const keysAt = (path: string[]): string[] => {
    const steps = path.map((step) => (step === '*' ? 'name' : step));
    const nested = steps.reduceRight((inner, step) => (step === '0' ? [inner] : { [step]: inner }), { zzz: 1 } as any);
    try {
      parseConfig(JSON.stringify(nested), 'firstflight.yaml');
    } catch (error) {
      const line = error.message.split('\n').find((text) => text.includes(` ${[...steps, 'zzz'].join('.')}: unknown`));
      return line?.split('Allowed here: ')[1].split(', ') ?? [];
    }
  };
  const below = (path: string[]): string[] => {
    const section = [path, [...path, '*'], [...path, '0']].find((candidate) => keysAt(candidate).length > 0);
    return section ? keysAt(section).flatMap((key) => [[...section, key].join('.'), ...below([...section, key])]) : [];
  };
  return sorted(below([]));
}

/** The probe agent's metrics need a browser to appear, so the names come from the source. */
export function metricNamesOf(root: string) {
  const files = globSync('{app,probes,proxy}/**/*.ts', { cwd: root }).filter((file) => !file.includes('render'));
  return sorted(files.flatMap((file) => readFileSync(join(root, file), 'utf8').match(/\bfirstflight_\w+/g) ?? []));
}

/** `a.b[].c` for each field. */
function fieldsOf(value: unknown, path: string): string[] {
  if (typeof value !== 'object' || value === null) return [];
  if (Array.isArray(value)) return value.flatMap((item) => fieldsOf(item, `${path}[]`));
  return Object.entries(value).flatMap(([key, child]) => [`${path}.${key}`, ...fieldsOf(child, `${path}.${key}`)]);
}

const routes = [
  ...['/', '/compare', '/sql', '/health', '/livez', '/healthz', '/metrics'].map((path) => `GET ${path}`),
  ...['/api/schema', '/api/verdict', '/api/decision'].map((path) => `GET ${path}`),
  ...['/api/sql', '/api/flagger/gate', '/api/flagger/rollback'].map((path) => `POST ${path}`),
];

/** Enough clients in each arm for every figure of a verdict, with some resumptions and failures. */
function visitors(stage: number) {
  return Array.from({ length: 6000 }, (_, n) => {
    const kind = Math.floor(n / 2);
    return connectionRow({
      stage,
      address: `::ffff:10.0.${n >> 8}.${n & 255}`,
      handshake_us: 20_000 + ((n * 7919) % 5000),
      ...(n % 2 === 1 && { arm: 'treatment', cert_key: 'ECDSA-P256' }),
      ...(kind % 3 === 0 && { resumed: true, cert_key: null }),
      ...(kind % 100 === 1 && {
        outcome: 'failed',
        had_request: false,
        handshake_us: null,
        failure_kind: 'other',
        failure_reason: 'hung up',
      }),
    });
  });
}

/** What shows only while a stack runs: JSON fields, routes, metrics with their labels, views and named queries. */
export async function runningSurfaceOf(root: string) {
  const lab = await labFolder({ beacon: { enabled: true }, edge: { workers: 1 } });
  const config = loadConfig(lab.configFile);
  const up = spawnChild(join(root, 'firstflight'), ['up'], { cwd: lab.dir, env: process.env });
  up.stdout.resume();
  up.stderr.resume();
  const admin = connectStore(config, process.env, 'admin');
  try {
    const status = await Promise.race([
      once(up, 'exit').then(() => assert.fail('up has ended')),
      eventually(async () => {
        const answer = await readStatus(config);
        assert.ok(answer.healthy && answer.store.heartbeat_age_s !== null);
        return answer;
      }, 300_000),
    ]);
    await admin.insert('connections_in', visitors(status.edge.split.stage));
    const fields: string[] = [];
    const json = async (command: string) => {
      const value = JSON.parse(await cliOf(root, lab.dir, ...command.split(' '), '--json'));
      fields.push(...fieldsOf(value, `${command}: `));
      return value;
    };
    await eventually(async () => {
      await json('verdict');
      assert.ok(fields.some((field) => field.includes('.overall.latency.full.p50.')));
    });

    const answering: string[] = [];
    const bodies: Record<string, string> = {};
    for (const route of routes) {
      const [method, path] = route.split(' ');
      const body = method === 'POST' ? 'SELECT 1' : undefined;
      const response = await fetch(`http://${status.endpoints.web}${path}`, { method, body });
      bodies[path] = await response.text();
      // Flagger's hooks say no with a 409.
      if (response.ok || response.status === 409) answering.push(route);
    }
    // A scrape goes without the store's metrics when that is slow to answer.
    await eventually(async () => {
      bodies['/metrics'] = await (await fetch(`http://${status.endpoints.web}/metrics`)).text();
      assert.match(bodies['/metrics'], /^firstflight_verdict\{/m);
    }, 300_000);
    for (const path of ['/api/verdict', '/api/decision']) {
      fields.push(...fieldsOf(JSON.parse(bodies[path]), `${path}: `));
    }
    const metrics = [...bodies['/metrics'].matchAll(/^(firstflight_\w+)(\{.*\})? /gm)].flatMap(([, name, labels]) => [
      name,
      ...(labels?.match(/\w+(?==")/g) ?? []).map((label) => `${name}{${label}}`),
    ]);
    const columns = JSON.parse(bodies['/api/schema']).flatMap(({ name, columns }) =>
      columns.map((column) => `${name}.${column.name}`),
    );

    const queries = (await json('query')).flatMap(({ name, parameters }) => [
      name,
      ...parameters.map((parameter) => `${name} ${parameter}`),
    ]);
    for (const command of ['status', 'render deploy']) await json(command);
    const rendered = globSync('**', { cwd: join(lab.dir, 'deploy') }).filter(
      (path) => !/^(docker\/source\/|envoy\/(state|sds))/.test(path),
    );
    return {
      json: sorted(fields.map((field) => field.replace(': .', ': '))),
      routes: sorted(answering),
      served_metrics: sorted(metrics),
      columns: sorted(columns),
      queries: sorted(queries),
      rendered: sorted(rendered),
    };
  } finally {
    await admin.close();
    await stopChild(up, 120_000);
  }
}
