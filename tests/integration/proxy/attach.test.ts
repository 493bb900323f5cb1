// A team adopts firstflight on the edge that it has, behind HAProxy, with gRPC and both browsers.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { test } from 'node:test';
import { promisify } from 'node:util';
import * as grpc from '@grpc/grpc-js';
import { packagePath } from '../../../infra/files.ts';
import { spawnChild, stopChild } from '../../../infra/process/child.ts';
import { freePort } from '../../../infra/process/ports.ts';
import { haproxy } from '../../../infra/tools/edge.ts';
import { eventually, scratchDir } from '../../support/basics.ts';
import { labCertificates, labChain, writeChain } from '../../support/certs.ts';
import { firstflight } from '../../support/cli.ts';
import { listen, visit } from '../../support/edge.ts';
import { runUp } from '../../support/stack.ts';
import { runEnvoy } from '../../support/team-envoy.ts';
import { toolbox } from '../../support/tools.ts';

const raw = (bytes: Buffer) => bytes;
const echo = {
  path: '/Shop/Echo',
  requestStream: false,
  responseStream: false,
  requestDeserialize: raw,
  responseSerialize: raw,
};

async function startUpstreams(t) {
  const page = '<!doctype html><link rel="icon" href="data:,"><h1>Shop</h1>';
  const web = () =>
    listen(
      createServer((request, response) => response.setHeader('content-type', 'text/html').end(`${page}${request.url}`)),
    );
  const server = new grpc.Server();
  server.addService({ echo } as any, {
    echo: ({ request }, reply) =>
      request.length > 0 ? reply(null, request) : reply({ code: grpc.status.NOT_FOUND, details: 'empty' }),
  });
  t.after(() => server.forceShutdown());
  const grpcPort = await promisify(server.bindAsync.bind(server))(
    '127.0.0.1:0',
    grpc.ServerCredentials.createInsecure(),
  );
  return { 31401: (await web()).port, 31402: (await web()).port, 31403: grpcPort };
}

async function startBalancer(t, dir: string, to: number) {
  const port = await freePort();
  const settings = [
    'mode tcp',
    `bind 127.0.0.1:${port}`,
    `server edge 127.0.0.1:${to} send-proxy-v2`,
    ...['connect', 'client', 'server'].map((what) => `timeout ${what} 2m`),
  ];
  writeFileSync(join(dir, 'haproxy.cfg'), `global\n  maxconn 200\nlisten edge\n  ${settings.join('\n  ')}\n`);
  const child = spawnChild(await toolbox.ensure(haproxy), ['-db', '-f', 'haproxy.cfg'], { cwd: dir, stdio: 'ignore' });
  t.after(() => stopChild(child));
  return { host: '127.0.0.1', port };
}

test('attach changes no answer and no log line, records each connection, and follows a ramp and an abort', async (t) => {
  const dir = scratchDir();
  const shop = await labCertificates(dir, { names: ['shop.localhost'] });
  const api = await labChain('RSA-2048', { names: ['api.localhost'] });
  writeChain(join(dir, 'api-certs/rsa-2048'), api);
  const ports = {
    ...(await startUpstreams(t)),
    31404: await freePort(),
    31405: await freePort(),
    31409: await freePort(),
  };
  const theirs = readFileSync(packagePath('tests/fixtures/own-envoy.yaml'), 'utf8').replace(
    /\b314\d\d\b/g,
    (port) => ports[port],
  );
  writeFileSync(join(dir, 'envoy.yaml'), theirs);
  const balancer = await startBalancer(t, dir, ports[31405]);
  async function cli(...args: string[]) {
    const { code, stdout, stderr } = await firstflight(args, { cwd: dir });
    assert.equal(code, 0, stdout + stderr);
    return stdout;
  }

  assert.match(
    await cli('init', '--envoy', 'envoy.yaml'),
    /shop.localhost[^]*adds ecdsa\/fullchain.pem\n[^]*api.localhost[^]*a lab certificate/,
  );
  const configFile = join(dir, 'firstflight.yaml');
  const written = readFileSync(configFile, 'utf8').replace(/listen: .*/, `listen: 127.0.0.1:${await freePort()}`);
  writeFileSync(configFile, `${written}collector: { batch_interval: 1s }\n`);
  const ca = shop.ca + api.rootPem + readFileSync(join(dir, 'certificates/api.localhost-ecdsa/root.pem'));
  const from = (n: number, options: object = {}) =>
    visit(balancer, { ca, servername: 'shop.localhost', localAddress: `127.0.1.${n}`, ...options });

  /** What clients see, and what Envoy then has in its access log and among its statistics. */
  async function observe() {
    const options = {
      'grpc.ssl_target_name_override': 'api.localhost',
      'grpc.default_authority': 'api.localhost',
      'grpc.enable_http_proxy': 0,
    };
    const client = new grpc.Client(`127.0.0.1:${balancer.port}`, grpc.credentials.createSsl(Buffer.from(ca)), options);
    const call = (text: string) =>
      new Promise((resolve) =>
        client.makeUnaryRequest(echo.path, raw, raw, Buffer.from(text), (error, reply) =>
          resolve(error?.details ?? String(reply)),
        ),
      );
    const pages = await Promise.all([
      from(1),
      from(2, { path: '/static/a.css' }),
      from(3, { servername: 'api.localhost' }),
    ]);
    const port80 = await Promise.all(
      ['/', '/ready'].map((path) => fetch(`http://127.0.0.1:${ports[31404]}${path}`, { redirect: 'manual' })),
    );
    const answers = [
      ...pages.map(({ response, version, cipher }) => [
        response.replace(/^(date|x-envoy-upstream-service-time):.*/gm, ''),
        version,
        cipher.replace('ECDSA', 'RSA'),
      ]),
      [await call('hello'), await call('')],
      port80.map(({ status }) => status),
      await from(4, { servername: 'other.localhost' }).catch(() => 'refused'),
    ];
    client.close();
    const probe = [
      'probe',
      '--once',
      '--target',
      `https://shop.localhost:${balancer.port}/`,
      '--trust',
      shop.caFile,
      '--no-check-certificates',
    ];
    const browsed = await firstflight([...probe, '--browser', 'chromium,firefox'], { cwd: scratchDir() });
    assert.equal(browsed.code, 0, browsed.stdout + browsed.stderr);
    const log = await eventually(() => {
      const lines = readFileSync(join(dir, 'access.log'), 'utf8').split('\n').slice(0, -1);
      assert.equal(lines.length, 7);
      return lines.map((line) => JSON.stringify({ ...JSON.parse(line), t: 0, id: 0 })).sort();
    });
    return {
      answers,
      log,
      keys: pages.map(({ key }) => key),
      stats: (await (await fetch(`http://127.0.0.1:${ports[31409]}/stats`)).text()).match(
        /^(http|cluster)\.[a-z]+\.[a-z_]+(?=:)/gm,
      ),
    };
  }

  const plain = await runEnvoy(dir, 'envoy.yaml');
  t.after(plain.stop);
  await eventually(() =>
    from(9, { servername: 'other.localhost' }).catch((error) => assert.notEqual(error.code, 'ECONNREFUSED')),
  );
  const before = await observe();
  assert.deepEqual(before.answers.slice(3), [['hello', 'empty'], [301, 200], 'refused']);
  assert.match(await cli('attach', '--out', 'envoy.attached.yaml'), /Split shop.localhost[^]*Split api.localhost/);
  assert.equal(readFileSync(join(dir, 'envoy.yaml'), 'utf8'), theirs);
  const up = await runUp({ dir, configFile });
  t.after(up.stop);
  assert.match((await up.status()).problems.join(), /The running Envoy lacks the attached config/);

  await plain.stop();
  rmSync(join(dir, 'access.log'));
  const envoy = await runEnvoy(dir, 'envoy.attached.yaml');
  t.after(envoy.stop);
  await eventually(async () => assert.deepEqual((await up.status()).problems, []));
  assert.match(await cli('rollout', 'set', '100'), /in force/);
  const attached = await observe();
  assert.deepEqual([attached.answers, attached.log], [before.answers, before.log]);
  assert.deepEqual(
    before.stats.filter((name) => !attached.stats.includes(name)),
    [],
  );
  assert.deepEqual([before.keys, attached.keys], [Array(3).fill('RSA-2048'), Array(3).fill('ECDSA-P256')]);

  const clients = Array.from({ length: 40 }, (_, n) => n + 10);
  const ramp = [];
  for (const percent of ['25', '75']) {
    await cli('rollout', 'set', percent);
    const keys = (await Promise.all(clients.map((n) => from(n, { headers: `user-agent: at ${percent}\r\n` })))).map(
      ({ key }) => key,
    );
    ramp.push(clients.filter((_, index) => keys[index] === 'ECDSA-P256'));
  }
  assert.ok(
    ramp[0].length > 0 && ramp[0].length < ramp[1].length && ramp[0].every((n) => ramp[1].includes(n)),
    JSON.stringify(ramp),
  );
  const rows = (agent: string, arm: string, count: number) => ({
    agent,
    arm,
    key: arm === 'control' ? 'RSA-2048' : 'ECDSA-P256',
    count,
    stages: 1,
  });
  await eventually(async () =>
    assert.deepEqual(
      await up.sql(
        `SELECT coalesce(extract(user_agent, 'at \\\\d+|grpc|Chrome|Firefox'), 'none') AS agent, arm, cert_key AS key,
           toUInt32(count()) AS count, toUInt32(uniqExact(stage)) AS stages
         FROM handshakes WHERE had_request AND (source = 'probe') = (agent IN ('Chrome', 'Firefox')) GROUP BY ALL ORDER BY ALL`,
      ),
      [
        ...['Chrome', 'Firefox'].map((agent) => rows(agent, 'treatment', 1)),
        ...['at 25', 'at 75'].flatMap((agent, n) => [
          rows(agent, 'control', 40 - ramp[n].length),
          rows(agent, 'treatment', ramp[n].length),
        ]),
        rows('grpc', 'treatment', 1),
        rows('none', 'treatment', 3),
      ],
    ),
  );

  up.child.kill('SIGKILL');
  await once(up.child, 'exit');
  assert.equal((await from(ramp[1][0])).key, 'ECDSA-P256');
  assert.match(await cli('rollout', 'abort'), /in force/);
  assert.equal((await from(ramp[1][0])).key, 'RSA-2048');
});
