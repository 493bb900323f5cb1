// The load generator against Node's TLS server, whose own counts are the witness.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer, type ServerOptions } from 'node:https';
import { type AddressInfo, createServer as createTcpServer } from 'node:net';
import { join } from 'node:path';
import { test, type TestContext } from 'node:test';
import type { TLSSocket } from 'node:tls';
import type { KeyType } from '../../../certs/key-types.ts';
import { freePort } from '../../../infra/process/ports.ts';
import { loadGenerator } from '../../../infra/tools/bench.ts';
import { InputError } from '../../../model/errors.ts';
import { sampleCount, quantileOf } from '../../../bench/load/histogram.ts';
import { type LoadPlan, runLoad } from '../../../bench/load/runner.ts';
import { eventually, scratchDir } from '../../support/basics.ts';
import { labChain } from '../../support/certs.ts';
import { toolbox } from '../../support/tools.ts';

const program = await toolbox.ensure(loadGenerator);

async function serve(t: TestContext, keys: KeyType[], options: ServerOptions = {}) {
  const chains = await Promise.all(keys.map((key) => labChain(key)));
  const seen = { full: 0, resumed: 0, requests: 0, sources: new Set<string>() };
  const pem = { cert: chains.map((chain) => chain.fullchainPem), key: chains.map((chain) => chain.keyPem) };
  const server = createServer({ ...pem, ...options }, (request, response) => {
    seen.requests++;
    const [, kind, size] = request.url!.split('/');
    const body = Buffer.alloc(Number(size ?? 0), 'x');
    if (kind === 'slow') return void setTimeout(() => response.end(), Number(size));
    if (kind === 'missing') response.statusCode = 404;
    if (kind === 'cut')
      return void response.writeHead(200, { 'content-length': 99 }).write('x', () => request.socket.destroy());
    if (kind === 'chunked') response.write(body);
    response.end(body);
  });
  server.on('secureConnection', (socket: TLSSocket) => {
    seen[socket.isSessionReused() ? 'resumed' : 'full']++;
    seen.sources.add(socket.remoteAddress!);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.after(() => server.close().closeAllConnections());
  const caFile = join(scratchDir(), 'roots.pem');
  writeFileSync(caFile, chains.map((chain) => chain.rootPem).join(''));
  const address = `127.0.0.1:${(server.address() as AddressInfo).port}`;
  const load = (plan: Partial<LoadPlan>, signal?: AbortSignal) =>
    runLoad(program, { address, serverName: 'localhost', connections: 4, concurrency: 4, caFile, ...plan }, { signal });
  return { load, seen, chains };
}

test('resumes exactly the share asked for, in both versions and both libraries', async (t) => {
  const { load, seen } = await serve(t, ['ECDSA-P256']);
  const cases = [
    [{ version: '1.3' }, 0, 0],
    // Node gives no new ticket on a resumed TLS 1.3 connection, which caps the share. bench.test.ts has the rest.
    [{ version: '1.3' }, 0.5, 25],
    [{ version: '1.2', threads: 2 }, 0.68, 34],
    [{ version: '1.2' }, 1, 50],
    [{ version: '1.2' }, 0.875, 43],
    [{ library: 'openssl' }, 0.66, 33],
  ] as const;
  for (const [choices, reuse, resumed] of cases) {
    Object.assign(seen, { full: 0, resumed: 0, requests: 0 });
    const result = await load({ ...choices, reuse, connections: 50 });
    assert.deepEqual(
      [result.completed, result.resumed_handshakes, result.full_handshakes],
      [50, resumed, 50 - resumed],
      JSON.stringify([choices, result.warnings]),
    );
    assert.deepEqual([seen.resumed, seen.full], [resumed, 50 - resumed + result.priming_connections]);
    assert.equal(seen.requests, 50 + result.priming_connections);
    assert.equal(result.priming_connections, reuse === 0 ? 0 : 4);
  }
});

test('makes exact counts of connections and requests from many addresses', async (t) => {
  const { load, seen } = await serve(t, ['ECDSA-P256']);
  const sources = { first: '127.9.0.250', count: 20 };
  const result = await load({ connections: 40, requests: 3, path: '/page/1000', sources, samples: true, threads: 2 });
  assert.deepEqual([result.connections, result.responses, seen.full, seen.requests], [40, 120, 40, 120]);
  assert.deepEqual([result.body_bytes, result.statuses, result.stopped_by], [120_000, { 200: 120 }, 'count']);
  assert.equal(seen.sources.size, 20);
  assert.ok(seen.sources.has('127.9.1.13'));
  assert.deepEqual(new Set(result.samples.map((sample) => sample.source!.split(':')[0])), seen.sources);
  assert.equal(sampleCount(result.first_response_us), 40);
});

test('reads large, chunked and empty responses, and can stop at the handshake', async (t) => {
  const { load, seen } = await serve(t, ['ECDSA-P256']);
  assert.equal((await load({ path: '/page/1200000' })).body_bytes, 4_800_000);
  assert.equal((await load({ path: '/page/300000', library: 'openssl' })).body_bytes, 1_200_000);
  assert.equal((await load({ path: '/chunked/70000', requests: 2 })).body_bytes, 1_120_000);
  const head = await load({ path: '/page/5000', method: 'HEAD', requests: 2 });
  assert.deepEqual([head.responses, head.body_bytes], [8, 0]);
  const before = seen.requests;
  const bare = await load({ requests: 0 });
  assert.deepEqual([bare.completed, bare.requests, seen.requests], [4, 0, before]);
});

test('chooses the key type and group, and reports what arrived', async (t) => {
  const { load, chains } = await serve(t, ['RSA-2048', 'ECDSA-P256', 'ML-DSA-44']);
  const agreed = async (plan: Partial<LoadPlan>) => (await load({ ...plan, connections: 1 })).negotiated[0]!;
  for (const version of ['1.2', '1.3'] as const) {
    const rsa = await agreed({ version, keyType: 'rsa' });
    assert.deepEqual([rsa.key, rsa.version], ['RSA-2048', version]);
    assert.equal(rsa.chain_bytes[0]! + rsa.chain_bytes[1]!, chains[0]!.chainBytes);
    assert.equal((await agreed({ version, keyType: 'ecdsa' })).key, 'ECDSA-P256');
  }
  const next = await agreed({ keyType: 'ml-dsa', groups: ['X25519MLKEM768'] });
  assert.deepEqual([next.key, next.group], ['ML-DSA-44', 'X25519MLKEM768']);
});

test("speaks the studies' old keys and suites", async (t) => {
  const old = { ciphers: 'ALL:@SECLEVEL=0', minVersion: 'TLSv1', ecdhCurve: 'P-224' } as const;
  const { load } = await serve(t, ['RSA-1024', 'ECDSA-P224'], old);
  const cases = [
    ['1.0', 'TLS_RSA_WITH_AES_128_CBC_SHA', 'RSA-1024', null],
    ['1.2', 'TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256', 'RSA-1024', 'P-224'],
    ['1.0', 'TLS_ECDHE_ECDSA_WITH_AES_256_CBC_SHA', 'ECDSA-P224', 'P-224'],
  ] as const;
  for (const [version, cipher, key, group] of cases) {
    const { negotiated, errors } = await load({ library: 'openssl', version, cipher, groups: ['P-224'] });
    assert.deepEqual(errors, {});
    assert.deepEqual({ ...negotiated[0], chain_bytes: [] }, { version, cipher, key, group, count: 4, chain_bytes: [] });
  }
});

test('an open loop counts the wait from the scheduled start', async (t) => {
  const { load } = await serve(t, ['ECDSA-P256']);
  // Due 10 ms apart and served one at a time in 100 ms or more, the fifth ends 460 ms or more after it was due.
  const result = await load({ rate: 100, connections: 5, concurrency: 1, path: '/slow/101', samples: true });
  assert.deepEqual(
    result.samples.map((sample) => Math.round(sample.start_us / 1000)),
    [0, 10, 20, 30, 40],
  );
  assert.ok(quantileOf(result.first_response_us, 1)! >= 460_000);
  const cut = await load({ rate: 100, connections: 1000, durationMs: 295, concurrency: 1, path: '/slow/200' });
  assert.deepEqual([cut.stopped_by, cut.connections + cut.unstarted], ['time', 30]);
});

test('a slow client stretches its own work', async (t) => {
  const { load } = await serve(t, ['ECDSA-P256']);
  const result = await load({ connections: 2, concurrency: 1, slowdown: 300 });
  // Verifying the chain is well over a tenth of the client's CPU time.
  assert.ok(quantileOf(result.full_handshake_us, 1)! > (30 * result.client_cpu_us) / 2);
});

test('counts errors by kind', async (t) => {
  const { load } = await serve(t, ['ECDSA-P256']);
  const kinds = async (plan: Partial<LoadPlan>) => {
    const { errors, completed } = await load(plan);
    assert.equal(completed, 0);
    return Object.entries(errors)
      .map(([kind, { count }]) => `${count} ${kind}`)
      .join();
  };
  assert.equal(await kinds({ address: `127.0.0.1:${await freePort()}` }), '4 refused');
  assert.equal(await kinds({ serverName: 'other.test' }), '4 certificate');
  assert.equal(await kinds({ serverName: 'other.test', library: 'openssl' }), '4 certificate');
  assert.equal((await load({ serverName: 'other.test', caFile: undefined })).completed, 4);
  assert.equal(await kinds({ keyType: 'rsa' }), '4 alert');
  assert.equal(await kinds({ path: '/cut' }), '4 closed');
  const silent = createTcpServer((socket) => socket.resume().on('error', () => {})).listen(0, '127.0.0.1');
  t.after(() => silent.close());
  await once(silent, 'listening');
  const address = `127.0.0.1:${(silent.address() as AddressInfo).port}`;
  assert.equal(await kinds({ address, timeoutMs: 100 }), '4 timeout');
  assert.match((await load({ path: '/missing' })).warnings.join(), /4 responses had status 404/);
});

test("measures the server's CPU as the server does, and stops on request with its counts", async (t) => {
  const { load, seen } = await serve(t, ['RSA-2048']);
  const stop = new AbortController();
  const before = process.cpuUsage();
  const running = load({ connections: 1e6, serverPids: [process.pid] }, stop.signal);
  await eventually(() => assert.ok(seen.requests > 150));
  stop.abort();
  const result = await running;
  const { user, system } = process.cpuUsage(before);
  assert.deepEqual([result.stopped_by, result.completed], ['signal', seen.requests]);
  const share = result.server_cpu_us! / (user + system);
  assert.ok(share > 0.7 && share <= 1.01, `${share}`);
});

test('refuses a bad plan with its cause', async (t) => {
  const { load } = await serve(t, ['ECDSA-P256']);
  const cases = [
    [{ groups: ['P-999'] }, /no group P-999; choose from .*X25519/],
    [{ reuse: 1.5 }, /reuse must be/],
    [{ caFile: '/nonexistent.pem' }, /cannot read \/nonexistent.pem/],
    [{ path: 'no slash' }, /must start with \//],
  ] as const;
  for (const [plan, message] of cases) {
    await assert.rejects(load(plan), (error) => error instanceof InputError && message.test(error.message));
  }
});
