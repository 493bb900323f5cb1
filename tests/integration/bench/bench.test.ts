// `bench` on real servers, with runs as short as can be. Nothing here depends on speed, but for RSA-4096 costing more
// CPU time than P-256, which it does many times over.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { dirname, join } from 'node:path';
import { describe, test } from 'node:test';
import { run } from '../../../infra/process/child.ts';
import { boringssl } from '../../../infra/tools/bench.ts';
import { openssl } from '../../../infra/tools/catalog.ts';
import { scratchDir } from '../../support/basics.ts';
import { labChain } from '../../support/certs.ts';
import { firstflight } from '../../support/cli.ts';
import { connectionRow, startStore } from '../../support/store.ts';
import { toolbox } from '../../support/tools.ts';

const cwd = scratchDir();
const brief = ['--quick', '--rounds', '1', '--duration', '50ms'];

async function bench(line: string, ...more: string[]) {
  const { code, stdout, stderr } = await firstflight(['bench', ...line.split(' '), ...brief, '--json', ...more], {
    cwd,
    timeoutMs: 550_000,
  });
  assert.equal(code, 0, stderr);
  return JSON.parse(stdout);
}

const find = (rows: any[], wanted: object) =>
  rows.find((row) => Object.entries(wanted).every(([key, value]) => row[key] === value));

describe('bench', { concurrency: 2 }, () => {
  test("throughput on the edge: Envoy's counters confirm each share of reuse, and the report has its charts", async () => {
    const result = await bench('throughput --key RSA-4096,p256 --page-size 30kB --reuse 66,68,87.5 --out report.html');
    assert.equal(result.throughput.length, 10);
    for (const row of result.throughput) {
      assert.deepEqual([row.reuse_confirmed, row.errors], [true, 0], JSON.stringify(result.warnings));
      assert.equal(Math.round(row.reuse_measured * row.fetches), Math.floor(row.reuse * row.fetches + 1e-9));
      assert.equal(row.predicted === null, row.reuse === 0 || row.reuse === 1);
    }
    const [rsa, ecdsa] = result.costs;
    assert.ok(rsa.total_us.estimate > ecdsa.total_us.estimate);
    assert.ok(rsa.cipher_us.estimate > 0 && rsa.hash_us === null);
    const html = readFileSync(join(cwd, 'report.html'), 'utf8');
    assert.equal(html.match(/<svg/g)?.length, 2);
    assert.doesNotMatch(html, /NaN|undefined|<script|src=/);
  });

  test('networks: no handshake beats the link, and ML-DSA pays for its bytes', async () => {
    const result = await bench(
      'networks --key ML-DSA-44,p256 --group X25519MLKEM768 --network rtt=50ms,rate=400kbit --handshakes 3 --no-slow-client',
    );
    assert.deepEqual(
      result.subjects.map((it: any) => [it.key, it.group, it.chain_verified]),
      [
        ['ML-DSA-44', 'X25519MLKEM768', true],
        ['ECDSA-P256', 'X25519MLKEM768', true],
      ],
    );
    for (const row of result.networks) {
      assert.equal(row.handshakes, 3);
      assert.ok(row.handshake_bytes > row.chain_bytes + 1088);
      assert.ok(row.handshake_us.estimate >= 50_000 + (row.handshake_bytes * 8) / 0.4);
    }
  });

  test("capacity weighs the config's own certificates by the store's visitors", async (t) => {
    const store = await startStore();
    t.after(() => store.stop());
    const args = ['bench', 'capacity', '--rate', '1000', '--config', store.config.file];
    assert.equal((await firstflight(args)).code, 3);
    const rows = (count: number, overrides: object) => Array.from({ length: count }, () => connectionRow(overrides));
    await store.admin.insert('connections_in', [
      ...rows(5, { resumed: true }),
      ...rows(4, {}),
      ...rows(1, { ecdsa_capable: false, tls_version: '1.2' }),
      ...rows(7, { source: 'probe' }),
      ...rows(7, { outcome: 'failed' }),
      ...rows(7, { time: new Date(Date.now() - 8 * 86_400_000).toISOString() }),
    ]);
    const chains = { rsa: await labChain('RSA-2048'), ecdsa: await labChain('ECDSA-P256') };
    for (const [name, chain] of Object.entries(chains)) {
      const { chain: chainFile, key } = store.config.certificates[name]!;
      mkdirSync(dirname(chainFile), { recursive: true });
      writeFileSync(chainFile, chain.fullchainPem);
      writeFileSync(key!, chain.keyPem);
    }
    const { mix, classes, savings } = await bench('capacity --rate 1000', '--config', store.config.file);
    assert.equal(mix.connections, 10);
    assert.deepEqual(
      classes.map((it: any) => [it.version, it.resumed, it.capable, it.rsa_only]),
      [
        ['1.3', 0.5, 0.4, 0],
        ['1.2', 0, 0, 0.1],
      ],
    );
    // The chains' difference, and that between a 256-byte signature and one of about 71.
    const expected = 400 * (chains.rsa.chainBytes - chains.ecdsa.chainBytes + 185);
    assert.ok(
      Math.abs(savings.bytes_saved_per_s - expected) <= 400 * 3,
      `${savings.bytes_saved_per_s} is not ${expected}`,
    );
  });

  test("latency against --target uses the target's path, and only the keys that it has", async (t) => {
    const chain = await labChain('ECDSA-P256');
    const seen = new Set<string>();
    const server = createServer({ cert: chain.fullchainPem, key: chain.keyPem }, (request, response) => {
      seen.add(`${request.headers.host}${request.url}`);
      setTimeout(() => response.end(), 21);
    }).listen(0, '127.0.0.1');
    t.after(() => server.close());
    await once(server, 'listening');
    const url = `localhost:${(server.address() as AddressInfo).port}/page?a=1`;
    writeFileSync(join(cwd, 'root.pem'), `\uFEFF${chain.rootPem.replaceAll('\n', '\r\n')}`, 'utf16le');
    const { latency, warnings } = await bench(
      `latency --target https://${url} --ca root.pem --rate 20,2000 --reuse 0 --concurrency 2`,
    );
    assert.deepEqual([...seen], [url]);
    assert.match(warnings.join(), /Left out: .* with rsa/);
    assert.deepEqual(
      [latency.length, latency[0].subject, latency[0].server_busy, latency[1].saturated],
      [2, 'ECDSA-P256', null, true],
    );
    assert.ok(latency[0].p50_us.estimate >= 20_000);
  });

  test('primitives agree with `openssl speed`, and cover the next migration', async () => {
    await toolbox.ensure(boringssl);
    const { primitives } = await bench('primitives --key RSA-3072,P-224,ML-DSA-44,ML-KEM-768');
    assert.ok(primitives.every((row: any) => row.us.estimate > 0));
    assert.deepEqual(
      primitives.map((row: any) => row.operation).join(' '),
      'sign verify decrypt sign verify ecdh sign verify encapsulate decapsulate sign verify keygen+ecdh',
    );
    const { stdout } = await run(await toolbox.ensure(openssl), ['speed', '-mr', '-seconds', '1', 'rsa3072']);
    const theirs = 1e6 / Number(/^\+F2:\d+:3072:([\d.]+)/m.exec(stdout)![1]);
    const share = find(primitives, { key: 'RSA-3072', operation: 'sign' }).us.estimate / theirs;
    // Both are CPU time, which a busy neighbour on the same core stretches.
    assert.ok(share > 0.4 && share < 2.5, `${share}`);
  });

  test('gupta-2004 runs its six old keys on Apache, whose log confirms the reuse', async () => {
    const { subjects, findings, throughput, costs } = await bench('study gupta-2004', '--duration', '10ms');
    assert.deepEqual(
      subjects.map((it: any) => `${it.key} ${it.group}`),
      [
        'RSA-1024 null',
        'ECDSA-secp160r1 secp160r1',
        'RSA-1536 null',
        'ECDSA-P192 P-192',
        'RSA-2048 null',
        'ECDSA-P224 P-224',
      ],
    );
    assert.ok(throughput.every((row: any) => row.reuse_confirmed && row.errors === 0));
    assert.ok(find(costs, { page_bytes: 70_000 }).hash_us.estimate > 0);
    // One round gives figures, and no grounds for a verdict.
    assert.ok(findings.length > 10 && findings.every((it: any) => it.measured && it.status === 'unclear'));
  });

  test('symantec-2013 measures every finding, on the edge', async () => {
    const { subjects, findings, slow_client, support } = await bench('study symantec-2013', '--duration', '10ms');
    assert.deepEqual(
      subjects.map((it: any) => [it.version, it.cipher.slice(-15), it.chain_verified].join()),
      Array(3).fill('1.0,AES_256_CBC_SHA,true'),
    );
    assert.deepEqual(
      findings.filter((it: any) => it.measured === null),
      [],
    );
    assert.ok(slow_client.every((row: any) => row.reuse_measured === 2 / 3 && row.fetch_us.estimate > 3 * 70_000));
    assert.deepEqual(
      support.map((row: any) => row.problem),
      [null, null, null, null],
    );
  });

  test('pantucek-2016 compares DHE with ECDHE on four networks', async () => {
    const { subjects, networks } = await bench('study pantucek-2016 --handshakes 1');
    assert.deepEqual(
      subjects.map((it: any) => [it.key, it.group, it.chain_bytes.length]),
      [
        ['RSA-2048', 'DH-2048', 3],
        ['ECDSA-P224', 'P-224', 3],
      ],
    );
    for (const [network, rttUs] of Object.entries({ fibre: 4e3, lte: 70e3, '3g': 300e3, '2g': 800e3 })) {
      const row = find(networks, { network });
      assert.ok(row.handshake_us.estimate >= 2 * rttUs && row.handshake_bytes > row.chain_bytes, network);
    }
  });

  test('bad input exits 2 with its cause', async () => {
    const cases = [
      ['throughput --key RSA-999', /RSA-999 is none of/],
      ['throughput --key RSA-1024 --server edge', /Envoy refuses RSA-1024/],
      ['throughput --out missing/report.html', /cannot write the report missing\/report.html/],
      ['latency --target http://localhost', /https:\/\/ URL/],
      ['networks --handshakes 10001', /from 1 to 10000/],
      ['capacity', /no store to read the mix from/],
    ] as const;
    for (const [line, message] of cases) {
      const { code, stdout, stderr } = await firstflight(['bench', ...line.split(' ')], { cwd });
      assert.deepEqual([code, stdout], [2, ''], line);
      assert.match(stderr, message);
    }
  });
});
