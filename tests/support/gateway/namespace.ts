// Envoy Gateway binds its ports on every address, so its tests run in namespaces of their own.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { test } from 'node:test';
import { clickhouse, collector, edgeModule, ip, openssl } from '../../../infra/tools/catalog.ts';
import { oldestEnvoy } from '../../../infra/tools/edge.ts';
import { bubblewrap, envoyGateway, tini } from '../../../infra/tools/gateway.ts';
import { kubeApiServer } from '../../../infra/tools/validators.ts';
import { toolbox } from '../tools.ts';

/** Runs the test file again in new user, network, mount and process namespaces, and there defines its tests. */
export async function inNamespaces(file: string, define: () => Promise<void>) {
  if (process.env.TEST_IN_NAMESPACES) return define();
  const tools = [
    envoyGateway,
    kubeApiServer,
    oldestEnvoy,
    edgeModule,
    collector,
    clickhouse,
    bubblewrap,
    tini,
    ip,
    openssl,
  ];
  await Promise.all(tools.map((tool) => toolbox.ensure(tool)));
  test('in namespaces of their own', async () => {
    const env = { ...process.env, TEST_IN_NAMESPACES: '1', NODE_TEST_CONTEXT: undefined };
    const args = [
      '-Urnmpf',
      '--mount-proc',
      '--kill-child',
      await toolbox.ensure(tini),
      '--',
      process.execPath,
      '--test-reporter=spec',
      '--test-force-exit',
      file,
    ];
    const [code] = await once(spawn('unshare', args, { env, stdio: ['ignore', 2, 2] }), 'exit');
    assert.equal(code, 0, 'the report above has the failures');
  });
}
