// Browsers through the real edge, collector and store. The tests mostly wait, so they run side by side.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync, writeFileSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { after, describe, test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { eventually, scratchDir } from '../../support/basics.ts';
import { launcher } from '../../support/cli.ts';
import { startUp } from '../../support/stack.ts';

const token = 'the-token-of-this-test-0123456789abcdef';
const stack = await startUp(
  {
    collector: { tls: { chain: 'rsa/fullchain.pem', key: 'rsa/privkey.pem' }, token_env: 'TOKEN' },
    probes: { timeout: '5m', step_timeout: '1m' },
  },
  { env: { TOKEN: token } },
);
after(() => stack.stop());
const resumedPages = { 'financial-institution': 7, 'shopping-cart': 2 };

/** Runs both journeys, and checks the report and the store against the pattern. Gives the joined rows. */
async function walk(browser: string, network: string, visits: number) {
  const region = `${browser}-${network}`;
  const flags = ['--browser', browser, '--network', network, '--region', region, '--visits', String(visits)];
  const { code, stdout, stderr } = await stack.cli(['probe', '--once', '--json', ...flags], { timeoutMs: 1_500_000 });
  assert.equal(code, 0, stdout + stderr);
  const expected = Object.entries(resumedPages).flatMap(([journey, resumed]) =>
    ['control', 'treatment'].map((arm) => ({ journey, arm, full: visits, resumed: visits * resumed })),
  );
  const { groups } = JSON.parse(stdout);
  for (const pattern of ['intended', 'observed']) {
    assert.deepEqual(
      groups.map((group) => ({ journey: group.journey, arm: group.arm, ...group[pattern] })),
      expected,
    );
  }

  const rows = await eventually(async () => {
    const joined = await stack.sql(`SELECT *, p.arm AS page_arm, h.arm AS edge_arm, p.network AS link
      FROM page_loads p JOIN handshakes h ON h.connection_id = p.connection_id WHERE region = '${region}'`);
    assert.equal(joined.length, visits * 22);
    return joined;
  });
  for (const row of rows) {
    assert.equal(row.resumed, row.page_index > 0);
    assert.equal(row.page_arm, row.edge_arm);
    assert.equal(row.cert_key, row.resumed ? null : { control: 'RSA-2048', treatment: 'ECDSA-P256' }[row.edge_arm]);
    assert.ok(row.ok && row.tls_us > 0, JSON.stringify(row));
    assert.deepEqual([row.link, row.network_emulated], [network, network !== 'real']);
  }
  return rows;
}

/** The way from an agent to the collector, which can be cut, or lose the collector's answers. */
async function startRelay() {
  const [host, port] = stack.endpoints.collector.split(':');
  const relay = { mode: 'open', answersLost: 0 };
  const server = createServer((client) => {
    client.on('error', () => {});
    if (relay.mode === 'cut') return void client.destroy();
    const upstream = connect(Number(port), host).on('error', () => client.destroy());
    let sent = 0;
    client.on('close', () => upstream.destroy()).on('data', () => sent++);
    client.pipe(upstream);
    upstream.on('end', () => client.end());
    upstream.on('data', (chunk) => {
      // The collector's first flight answers the ClientHello. All that follows is tickets or the response.
      if (relay.mode !== 'deaf' || sent < 2) return void client.write(chunk);
      setTimeout(() => (relay.answersLost++, client.destroy()), 1000);
    });
  });
  await once(server.unref().listen(0, '127.0.0.1'), 'listening');
  return Object.assign(relay, { url: `https://localhost:${(server.address() as any).port}` });
}

describe('probes', { concurrency: true }, () => {
  for (const browser of ['chromium', 'firefox']) {
    test(`ten visits of each journey in ${browser} give exactly 10 + 20 and 10 + 70 in each arm`, async () => {
      await walk(browser, 'real', 10);
    });

    test(`${browser} keeps the pattern on 3g, where TCP and TLS each take a round trip`, async () => {
      for (const row of await walk(browser, '3g', 1)) {
        assert.ok(Math.min(row.connect_us, row.tls_us, row.handshake_us) > 290_000, JSON.stringify(row));
      }
    });
  }

  test('an agent with no stack of its own loses and doubles nothing while the collector is away for a minute', async () => {
    const relay = await startRelay();
    const dir = scratchDir();
    const probes = {
      target: 'https://shop.example.com',
      arms: { treatment: stack.endpoints['probe.treatment'] },
      trust: stack.caFile,
      collector: { url: relay.url, ca: stack.caFile },
      interval: '8s',
    };
    writeFileSync(join(dir, 'firstflight.yaml'), JSON.stringify({ probes }));
    // A setting that names no file makes any use of that tool fail.
    const tools = ['ENVOY', 'COLLECTOR', 'CLICKHOUSE', 'GO', 'CARGO'].map((tool) => [
      `FIRSTFLIGHT_${tool}`,
      '/missing',
    ]);
    const env = { ...process.env, ...Object.fromEntries(tools), FIRSTFLIGHT_COLLECTOR_TOKEN: token };
    const visitIds: string[] = [];
    const start = () => {
      const args = ['probe', '--region', 'eu-west', '--json', '--no-check-certificates'];
      const agent = spawn(launcher, args, { cwd: dir, env, stdio: ['ignore', 'pipe', 'ignore'] });
      agent.stdout.on('data', (chunk) => visitIds.push(...String(chunk).match(/(?<="visit_id":")[^"]+/g)));
      return agent;
    };
    const spooled = () => readdirSync(join(dir, '.firstflight/probes/spool')).length;

    relay.mode = 'cut';
    let agent = start();
    try {
      await eventually(() => assert.ok(visitIds.length > 0), 400_000);
      await sleep(60_000);
      agent.kill('SIGTERM');
      assert.deepEqual(await once(agent, 'close'), [0, null]);
      assert.equal(spooled(), visitIds.length);
      relay.mode = 'deaf';
      agent = start();
      await eventually(() => assert.ok(relay.answersLost > 0), 400_000);
      relay.mode = 'open';
      await eventually(() => assert.equal(spooled(), 0), 400_000);
    } finally {
      if (agent.kill('SIGTERM')) await once(agent, 'close');
    }
    await eventually(async () => {
      const rows = await stack.sql("SELECT visit_id FROM page_loads WHERE region = 'eu-west' ORDER BY time");
      assert.deepEqual(
        rows.map((row) => row.visit_id),
        visitIds,
      );
    });
  });
});

test('the browsers opened no connection besides those of their pages', async () => {
  // Stopping the agent may have cut one visit short, each of the two times.
  const strays = await stack.sql(`SELECT source, arm, client_family FROM handshakes
    WHERE connection_id NOT IN (SELECT connection_id FROM page_loads WHERE connection_id IS NOT NULL)`);
  assert.ok(
    strays.length <= 2 && strays.every((row) => row.source === 'probe' && row.arm === 'treatment'),
    JSON.stringify(strays),
  );
});
