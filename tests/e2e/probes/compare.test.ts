// `compare` with real browsers, through the real edge, collector and store. No test here depends on speed: a precision
// of a minute is reached with the first interval.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { readdirSync } from 'node:fs';
import { createServer } from 'node:net';
import { test } from 'node:test';
import { scratchDir } from '../../support/basics.ts';
import { firstflight } from '../../support/cli.ts';
import { defaultBatches } from '../../support/config.ts';
import { labFolder, startUp } from '../../support/stack.ts';

const patient = { ...defaultBatches, probes: { timeout: '5m', step_timeout: '1m' } };
const timeoutMs = 900_000;

async function listening() {
  const server = createServer().unref();
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return { address: `127.0.0.1:${(server.address() as any).port}`, close: () => server.close() };
}

test('without a running edge, it starts its own, and the store then gives the same table', async () => {
  // Another program has the public port, and the site is down.
  const [taken, site] = [await listening(), await listening()];
  const lab = await labFolder({ ...patient, edge: { listen: taken.address, upstream: `http://${site.address}` } });
  site.close();
  const json = async (...args: string[]) => {
    const { code, stdout, stderr } = await firstflight([...args, '--json'], { cwd: lab.dir, timeoutMs });
    assert.equal(code, 0, stdout + stderr);
    return JSON.parse(stdout);
  };
  const { cells, edge, stored } = await json('compare', '--network', 'fibre', '--precision', '60s', '--max-time', '1h');
  const [cell] = cells;
  assert.deepEqual(
    [cells.length, edge, stored, cell.browser, cell.network, cell.device, cell.region, cell.pairs, cell.stopped_by],
    [1, 'own', true, 'chromium', 'fibre', 'real', 'local', 10, 'precision'],
  );
  assert.deepEqual(cell.setups, { control: 'RSA-2048, test site', treatment: 'ECDSA-P256, test site' });
  assert.deepEqual(
    (await json('query', 'compare-browsers')).map((row) => [row.measure, row.change_low_ms, row.change_high_ms]),
    ['tls', 'first_response', 'load'].map((name) => [name, cell[name].change_ms.low, cell[name].change_ms.high]),
  );
  // The edge's own records are the witness that one browser reached each arm in turn.
  const served = `SELECT h.arm AS arm, cert_key, toUInt32(count()) AS n, toUInt32(uniqExact(pair_id)) AS pairs
    FROM handshakes h LEFT JOIN page_loads p ON p.connection_id = h.connection_id AND p.arm = h.arm
    GROUP BY ALL ORDER BY arm`;
  assert.deepEqual((await json('sql', served)).map(Object.values), [
    ['control', 'RSA-2048', 10, 10],
    ['treatment', 'ECDSA-P256', 10, 10],
  ]);
  assert.deepEqual(await json('sql', "SELECT type FROM edge_events WHERE type = 'heartbeat'"), []);
});

test('on the running edge, both browsers make exactly 1 full and 2 or 7 resumed handshakes a visit', async (t) => {
  const stack = await startUp(patient);
  t.after(() => stack.stop());
  // The time limit leaves each row its first pair, and no answer.
  const flags = ['--browser', 'chromium,firefox', '--max-time', '100ms', '--json'];
  const journeys = { 'financial-institution': ['real', 7], 'shopping-cart': ['fibre', 2] } as const;
  for (const [journey, [network]] of Object.entries(journeys)) {
    const { code, stdout, stderr } = await stack.cli(
      ['compare', '--journey', journey, '--network', network, ...flags],
      { timeoutMs },
    );
    assert.equal(code, 3, stdout + stderr);
    assert.deepEqual(
      JSON.parse(stdout).cells.map((cell) => [cell.browser, cell.pairs, cell.journeys[0].journey, cell.tls.kind]),
      ['chromium', 'firefox'].map((browser) => [browser, 1, journey, 'no_answer']),
    );
  }
  const expected = Object.entries(journeys).flatMap(([journey, [, resumed]]) =>
    ['chromium', 'firefox'].flatMap((browser) => [
      [journey, browser, 'control', 'RSA-2048', 1, resumed],
      [journey, browser, 'treatment', 'ECDSA-P256', 1, resumed],
    ]),
  );
  const counts = `SELECT journey, browser, h.arm AS arm, max(cert_key) AS key,
      toUInt32(countIf(NOT resumed)) AS full, toUInt32(countIf(resumed)) AS resumptions
    FROM handshakes h LEFT JOIN page_loads p ON p.connection_id = h.connection_id
    GROUP BY ALL ORDER BY journey, browser, arm`;
  assert.deepEqual((await stack.sql(counts)).map(Object.values), expected);
});

test('a bad request is refused with its cause, before anything starts', async () => {
  const cwd = scratchDir();
  const alone = await labFolder({
    probes: { target: 'https://shop.example.com', arms: { treatment: (await listening()).address } },
  });
  const cases: [string[], RegExp][] = [
    [['--precision', '1'], /with its unit/],
    [['--precision', '0ms'], /from 10us/],
    [['--network', 'lte,5g'], /no network named 5g/],
    [['--device', 'real,toaster'], /no device named toaster/],
    [['--arm', 'control'], /--arm must be treatment/],
    [['--journey', 'missing.yaml'], /missing.yaml/],
    [['--config', alone.configFile], /needs an arm named control/],
  ];
  for (const [args, message] of cases) {
    const { code, stderr } = await firstflight(['compare', ...args], { cwd });
    assert.deepEqual([code, message.test(stderr)], [2, true], stderr);
  }
  assert.deepEqual(readdirSync(cwd), []);
});
