import assert from 'node:assert/strict';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { readStatus } from '../../infra/host/status.ts';
import { spawnChild, stopChild } from '../../infra/process/child.ts';
import { freePort } from '../../infra/process/ports.ts';
import { loadConfig } from '../../model/config/index.ts';
import { resultOf } from '../../queries/user-sql/output.ts';
import { connectStore } from '../../store/connect.ts';
import { scratchDir } from './basics.ts';
import { labCertificates } from './certs.ts';
import { firstflight, launcher } from './cli.ts';
import { merged, writeConfig } from './config.ts';

/** A folder with lab certificates and a config (see config.ts) whose edge has a free port. Starts nothing. */
export async function labFolder(overrides: object = {}, dir = scratchDir()) {
  const { certificates, ca, caFile } = await labCertificates(dir);
  const port = await freePort();
  writeConfig(dir, merged({ certificates, edge: { listen: `127.0.0.1:${port}` } }, overrides));
  return { dir, configFile: join(dir, 'firstflight.yaml'), ca, caFile };
}

/** Runs `firstflight up` on a lab folder, and waits until it has started. `wrap` goes before each command. */
export async function runUp(lab, { only = undefined as string | undefined, env = {}, wrap = [] as string[] } = {}) {
  const config = loadConfig(lab.configFile);
  const args = ['up', '--config', lab.configFile, ...(only ? ['--only', only] : [])];
  const [command, ...words] = [...wrap, launcher, ...args];
  const child = spawnChild(command, words, { env: { ...process.env, ...env } });
  const isRunning = () => child.exitCode === null && child.signalCode === null;
  let output = '';
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (chunk) => (output += chunk));
  while (!output.includes('Ctrl-C stops')) {
    assert.ok(isRunning(), `up ended:\n${output}`);
    await sleep(100);
  }
  const cli = (rest: string[], options: any = {}) =>
    firstflight([...rest, '--config', lab.configFile], {
      cwd: lab.dir,
      wrap,
      ...options,
      env: { ...env, ...options.env },
    });
  async function askByCommand(query: string) {
    const { code, stdout, stderr } = await cli(['sql', query, '--format', 'JSONEachRow']);
    assert.equal(code, 0, stderr);
    return stdout;
  }
  async function askAsReader(query: string) {
    const reader = connectStore(config, { ...process.env, ...env }, 'reader');
    const options = { format: 'JSONEachRow', isTerminal: false, signal: AbortSignal.timeout(300_000) };
    return text(resultOf(reader, query, {}, options)).finally(reader.close);
  }
  return {
    ...lab,
    config,
    child,
    cli,
    /** "host:port" by name. */
    endpoints: (await readStatus(config)).endpoints,
    output: () => output,
    status: (): Promise<any> => readStatus(config),
    /** Rows from the public views, as the `sql` command gives them. */
    async sql(query: string): Promise<any[]> {
      // Only the command gets into a namespace, or starts the store of an `up` that has ended.
      const lines = await (wrap.length === 0 && isRunning() ? askAsReader : askByCommand)(query);
      return lines
        .split('\n')
        .filter(Boolean)
        .map((line) => JSON.parse(line));
    },
    stop: () => stopChild(child, 120_000),
  };
}

/** A whole stack on the demo site. `only` and `env` are for `up`. */
export async function startUp(overrides: object = {}, options: { only?: string; env?: object } = {}) {
  return runUp(await labFolder(overrides), options);
}
