import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { request } from 'node:https';
import { dirname, join } from 'node:path';
import { text } from 'node:stream/consumers';
import { spawnChild, stopChild } from '../../infra/process/child.ts';
import { freePort } from '../../infra/process/ports.ts';
import { kubeApiServer } from '../../infra/tools/validators.ts';
import { eventually, scratchDir } from './basics.ts';
import { labChain, writeChain } from './certs.ts';
import { toolbox } from './tools.ts';

/** Kubernetes' API server and its etcd on loopback, with no controllers and no nodes. */
export async function startApiServer() {
  const program = await toolbox.ensure(kubeApiServer);
  const [dir, token, chain] = [scratchDir(), randomBytes(16).toString('hex'), await labChain('RSA-2048')];
  const files = writeChain(join(dir, 'tls'), chain);
  writeFileSync(join(dir, 'tokens.csv'), `${token},tester,1,system:masters\n`);
  const [etcdUrl, peerUrl] = [`http://127.0.0.1:${await freePort()}`, `http://127.0.0.1:${await freePort()}`];
  const port = await freePort();

  let output = '';
  const start = (command: string, flags: object) => {
    const child = spawnChild(
      command,
      Object.entries(flags).map(([name, value]) => `--${name}=${value}`),
      {},
    );
    for (const stream of [child.stdout, child.stderr]) stream.on('data', (chunk) => (output += chunk));
    return child;
  };
  const etcd = start(join(dirname(program), 'etcd'), {
    'data-dir': join(dir, 'etcd'),
    'listen-client-urls': etcdUrl,
    'advertise-client-urls': etcdUrl,
    'listen-peer-urls': peerUrl,
    'initial-advertise-peer-urls': peerUrl,
    'initial-cluster': `default=${peerUrl}`,
  });
  const server = start(program, {
    'etcd-servers': etcdUrl,
    'bind-address': '127.0.0.1',
    'advertise-address': '127.0.0.1',
    'endpoint-reconciler-type': 'none',
    'secure-port': port,
    'tls-cert-file': files.chain,
    'tls-private-key-file': files.key,
    'token-auth-file': join(dir, 'tokens.csv'),
    'service-cluster-ip-range': '10.96.0.0/24',
    'service-account-issuer': 'https://localhost',
    'service-account-key-file': files.key,
    'service-account-signing-key-file': files.key,
    // A controller would make each namespace's default account.
    'disable-admission-plugins': 'ServiceAccount',
  });
  const stop = () => stopChild(server, 5000).then(() => stopChild(etcd, 5000));

  async function call(path: string, body?: object) {
    const headers = { authorization: `Bearer ${token}`, 'content-type': 'application/json' };
    const options = { host: '127.0.0.1', port, path, headers, ca: chain.rootPem, method: body ? 'POST' : 'GET' };
    const [response] = await once(request(options).end(body && JSON.stringify(body)), 'response');
    return { status: response.statusCode, warning: response.headers.warning, message: await text(response) };
  }
  await eventually(async () => assert.equal((await call('/readyz')).status, 200), 180_000).catch(async () => {
    await stop();
    assert.fail(`the API server did not start:\n${output.slice(-3000)}`);
  });

  const kubeconfig = join(dir, 'kubeconfig');
  const access = {
    clusters: [{ name: 'test', cluster: { server: `https://127.0.0.1:${port}`, 'certificate-authority': files.root } }],
    users: [{ name: 'test', user: { token } }],
    contexts: [{ name: 'test', context: { cluster: 'test', user: 'test' } }],
  };
  writeFileSync(kubeconfig, JSON.stringify({ apiVersion: 'v1', kind: 'Config', 'current-context': 'test', ...access }));

  return {
    kubeconfig,
    /** The folder that has `kubectl`. */
    binDir: dirname(program),
    get: (path: string) => call(path).then(({ status, message }) => (status === 200 ? JSON.parse(message) : undefined)),
    /** Unknown and repeated fields are errors. */
    create(namespace: string | undefined, resource: { apiVersion: string; kind: string; [key: string]: unknown }) {
      const group = resource.apiVersion === 'v1' ? 'api' : 'apis';
      const scope = namespace ? `namespaces/${namespace}/` : '';
      return call(
        `/${group}/${resource.apiVersion}/${scope}${resource.kind.toLowerCase()}s?fieldValidation=Strict`,
        resource,
      );
    },
    stop,
  };
}
