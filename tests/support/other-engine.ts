// ClickHouse releases other than the embedded one. TEST_ENGINE=lts or newest makes startStore use one.
import assert from 'node:assert/strict';
import { dirname, join } from 'node:path';
import { packageRoot } from '../../infra/files.ts';
import { answers, supervise } from '../../infra/host/supervisor.ts';
import { run } from '../../infra/process/child.ts';
import { freePort } from '../../infra/process/ports.ts';
import { python } from '../../infra/tools/edge.ts';
import { otherEngines } from '../../infra/tools/engines.ts';
import { scratchDir } from './basics.ts';
import { toolbox } from './tools.ts';

export type EngineName = keyof typeof otherEngines;

export async function startOtherEngine(name: EngineName) {
  const [dir, port] = [scratchDir(), await freePort()];
  const url = `http://127.0.0.1:${port}`;
  const { stop } = await supervise({
    name: 'clickhouse',
    command: await toolbox.ensure(python),
    args: [join(import.meta.dirname, 'engine-server.py'), String(port)],
    cwd: dir,
    env: { PYTHONPATH: dirname(await toolbox.ensure(otherEngines[name])), TZ: 'UTC' },
    logFile: join(dir, 'log'),
    ready: () => answers(`${url}/ping`),
    askToStop: (child) => child.stdin.end(),
  });
  return { url, stop };
}

/** The tests with known answers for the schema, ingest, the verdict, the named queries and Grafana's SQL. */
export const sqlTests = ['store/ingest', 'experiment/verdict', 'queries/named-queries', 'queries/sql-examples'];
export const moreSqlTests = ['store/clients', 'queries/dashboard-rollups'];

/** One lists what the reader may see, and these engines have no users. The other needs windows, which 26.3's guard refuses. */
const onlyEmbedded = '^(the manual has every column|web SQL allows every)';

/** Runs a file of tests/integration again, on another engine. */
export async function passesOn(name: EngineName, file: string) {
  const env = { ...process.env, TEST_ENGINE: name, NODE_TEST_CONTEXT: undefined };
  const args = [
    '--test',
    '--test-reporter=spec',
    `--test-skip-pattern=${onlyEmbedded}`,
    `tests/integration/${file}.test.ts`,
  ];
  const { code, stdout } = await run(process.execPath, args, { cwd: packageRoot, env, mayFail: true, timeoutMs: 9e5 });
  assert.equal(code, 0, stdout);
  assert.match(stdout, /pass [1-9]/);
}
