// Real TLS clients over emulated links from 5 to 300 ms, with P-256 in control and RSA-4096 in treatment.
import assert from 'node:assert/strict';
import { globSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test, type TestContext } from 'node:test';
import { computeVerdict } from '../../experiment/verdict/compute.ts';
import { linkTool } from '../../infra/tools/links.ts';
import { type Address, parseAddress } from '../../model/address.ts';
import { layoutOf } from '../../model/layout.ts';
import type { Verdict } from '../../model/verdict.ts';
import { Link } from '../../probes/link/link.ts';
import { eventually, scratchDir } from '../support/basics.ts';
import { labChain, writeChain } from '../support/certs.ts';
import { runOn } from '../support/link.ts';
import { labFolder, runUp } from '../support/stack.ts';
import { startStore } from '../support/store.ts';
import { toolbox } from '../support/tools.ts';
import { measured } from '../support/verdict.ts';

const roundTripsMs = [5, 10, 20, 40, 75, 150, 300];
const clientsPerLink = 120;
const program = await toolbox.ensure(linkTool);
const slow = await labChain('RSA-4096', { intermediate: 'RSA-2048', root: 'RSA-2048' });

/** A link has one address at its far end, so each client gives its own in a PROXY header. */
async function labWith(edge: object) {
  const dir = scratchDir();
  const { chain, key } = writeChain(join(dir, 'slow'), slow);
  const arms = { control: { certificates: ['ecdsa'] }, treatment: { certificates: ['rsa'], percent: 50 } };
  const settings = { ...edge, proxy_protocol: true, workers: 1, drain_timeout: 0 };
  return labFolder({ certificates: { rsa: { chain, key } }, experiment: { arms }, edge: settings }, dir);
}

async function linkOf(t: TestContext, rttMs: number) {
  const link = await Link.open(program, { name: 'test', rttMs, jitterMs: rttMs / 100 }, rttMs);
  t.after(() => link.close());
  return link;
}

/** For `runOn`. Gives how many clients were sent an RSA certificate. With `resumes`, each comes back once. */
async function visitAll(input: { to: Address; ca: string; block: number; clients: number; resumes: boolean }) {
  const [net, tls] = [process.getBuiltinModule('node:net'), process.getBuiltinModule('node:tls')];
  const { once } = process.getBuiltinModule('node:events');
  const secureContext = tls.createSecureContext({ ca: input.ca, ecdhCurve: 'X25519:P-256' });
  async function visit(client: number, session?: Buffer) {
    const tcp = net.connect({ ...input.to, noDelay: true });
    const header = `PROXY TCP4 198.18.${input.block}.${client + 1} 198.18.0.1 40000 443\r\n`;
    await new Promise((resolve) => tcp.write(header, resolve));
    const socket = tls.connect({ socket: tcp, servername: 'localhost', secureContext, session });
    socket.on('session', (ticket) => (session = ticket));
    await once(socket, 'secureConnect');
    const isRsa = !!socket.getPeerCertificate().modulus;
    socket.write('GET /bytes/1 HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n\r\n');
    await once(socket.resume(), 'close');
    return { isRsa, session };
  }
  const visits = Array.from({ length: input.clients }, async (_, client) => {
    // Spaced out, so that handshakes do not queue behind each other.
    await new Promise((resolve) => setTimeout(resolve, 300 * client + 43 * input.block));
    const { isRsa, session } = await visit(client);
    if (input.resumes) await visit(client, session);
    return isRsa;
  });
  return (await Promise.all(visits)).filter(Boolean).length;
}

async function sendClients(
  links: Link[],
  addressOn: (link: Link) => Address | Promise<Address>,
  ca: string,
  resumes: boolean,
) {
  const sent = links.map(async (link, index) => {
    const input = {
      to: await addressOn(link),
      ca: ca + slow.rootPem,
      block: index + 1,
      clients: clientsPerLink,
      resumes,
    };
    return runOn(link.far, visitAll, input);
  });
  const treatment = (await Promise.all(sent)).reduce((sum, own) => sum + own);
  return { control: links.length * clientsPerLink - treatment, treatment };
}

function assertOnlySpeedFindsIt(t: TestContext, { comparisons: [{ overall }] }: Verdict) {
  const [speed, plain] = [measured(overall.speed), measured(overall.latency.full.p50)];
  t.diagnostic(`speed ${JSON.stringify(speed.change_ms)}, plain median ${JSON.stringify(plain.change_ms)}`);
  assert.deepEqual([speed.finding, plain.finding], ['slower', 'unclear']);
}

test('speed finds RSA-4096 slower than P-256, where the plain median cannot', async (t) => {
  // An edge stands at the near end of each link, so that its own kernel measures the round trips.
  const links = await Promise.all(roundTripsMs.map((rttMs) => linkOf(t, rttMs)));
  const edges = [];
  for (const link of links) {
    const { command, args } = link.near.wrap('/usr/bin/env');
    const lab = await labWith({ name: `edge-${link.profile.rttMs}`, listen: '0.0.0.0:8443' });
    edges.push(await runUp(lab, { only: 'edge', wrap: [command, ...args] }));
  }
  const { admin, config, stop } = await startStore();
  t.after(stop);
  const clients = await sendClients(links, ({ near }) => ({ host: near.host, port: 8443 }), edges[0].ca, false);

  // No collector can reach the store from there.
  await Promise.all(edges.map((edge) => edge.stop()));
  const files = edges.flatMap((edge) => globSync(join(layoutOf(edge.config.data_dir).spool, '*.jsonl')));
  const lines = files.flatMap((file) => readFileSync(file, 'utf8').split('\n').slice(0, -1));
  await admin.insert(
    'otel_logs',
    lines.map((Body) => ({ ServiceName: 'firstflight.edge', Body })),
  );
  const verdict = await computeVerdict(admin, config);
  assert.deepEqual([verdict.comparisons[0].clients, verdict.comparisons[0].round_trips_known_percent], [clients, 100]);
  assertOnlySpeedFindsIt(t, verdict);
});

test('so it does behind a balancer that ends TCP, which status reports', async (t) => {
  // A link's relay to this machine is such a balancer.
  const stack = await runUp(await labWith({}));
  t.after(() => stack.stop());
  const links = await Promise.all(roundTripsMs.map((rttMs) => linkOf(t, rttMs)));
  const clients = await sendClients(links, (link) => link.forward(parseAddress(stack.endpoints.edge)), stack.ca, true);

  await eventually(async () => {
    const rows = await stack.sql(
      'SELECT count() AS rows, countIf(resumed) AS again, count(network) AS classed FROM handshakes',
    );
    const each = clients.control + clients.treatment;
    assert.deepEqual(rows, [{ rows: 2 * each, again: each, classed: 0 }]);
  }, 120_000);
  assert.match((await stack.cli(['status'])).stdout, /edge-1 seems to be behind a balancer that ends TCP/);
  const verdict: Verdict = JSON.parse((await stack.cli(['verdict', '--json'])).stdout);
  assert.deepEqual([verdict.comparisons[0].clients, verdict.comparisons[0].round_trips_known_percent], [clients, 0]);
  assertOnlySpeedFindsIt(t, verdict);
});
