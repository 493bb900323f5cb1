// Random listeners on real Envoy: each kind of connection reaches the same filter chain before and after `attach`.
// ATTACH_SEED draws other ones.
import assert from 'node:assert/strict';
import { connect } from 'node:net';
import { duplexPair } from 'node:stream';
import { test } from 'node:test';
import { connect as connectTls } from 'node:tls';
import * as fc from 'fast-check';
import { freePort } from '../../../infra/process/ports.ts';
import { envoy } from '../../../infra/tools/catalog.ts';
import { oldestEnvoy } from '../../../infra/tools/edge.ts';
import { routingOf } from '../../../proxy/config/transform/routing.ts';
import { keyOf } from '../../support/edge.ts';
import {
  answering,
  listenerFilters,
  proxyHeader,
  runEnvoy,
  socketAt,
  teamFolder,
  tlsSocket,
} from '../../support/team-envoy.ts';
import { toolbox } from '../../support/tools.ts';

const seed = Number(process.env.ATTACH_SEED ?? 15);
const [listenerCount, connectionsEach] = [24, 25];

const some = (...values: unknown[]) => fc.subarray(values, { minLength: 1, maxLength: 2 });
const networks = (...texts: string[]) =>
  some(...texts.map((text) => ({ address_prefix: text.split('/')[0], prefix_len: Number(text.split('/')[1]) })));
const criteria = {
  destination_port: fc.constantFrom(443, 8443),
  prefix_ranges: networks('198.51.100.0/24', '198.51.100.2/32', '2001:db8::/32'),
  server_names: some(
    'shop.example.com',
    '*.example.com',
    '*.shop.example.com',
    '*.com',
    'a.shop.example.com',
    'localhost',
  ),
  transport_protocol: fc.constantFrom('tls', 'raw_buffer'),
  application_protocols: some('h2', 'http/1.1', 'acme-tls/1'),
  direct_source_prefix_ranges: networks('127.0.0.0/30', '127.0.0.2/32'),
  source_type: fc.constantFrom('SAME_IP_OR_LOOPBACK', 'EXTERNAL'),
  source_prefix_ranges: networks('10.0.0.0/8', '10.1.0.0/16', '127.0.0.9/32', '2001:db8:1::/48'),
  // Below the ephemeral range, where only a PROXY header can put a client.
  source_ports: some(4000, 4001),
};
const rarely = (value: fc.Arbitrary<unknown>, odds: number) =>
  fc.oneof({ arbitrary: fc.constant(undefined), weight: odds }, { arbitrary: value, weight: 1 });
const match = fc.record(
  Object.fromEntries(
    Object.entries(criteria).map(([key, value]) => [key, rarely(value, key === 'server_names' ? 1 : 6)]),
  ),
);
const listener = fc.record({
  chains: fc.array(fc.record({ match, isTls: fc.nat(4).map(Boolean), isNamed: fc.boolean() }), {
    minLength: 2,
    maxLength: 9,
    size: 'max',
  }),
  hasDefault: fc.boolean(),
  hasInspector: fc.nat(4).map(Boolean),
  hasProxy: fc.nat(3).map(Boolean),
  hasMatcher: fc.nat(4).map((n) => n === 0),
});
const connection = fc.record({
  isTls: fc.nat(7).map(Boolean),
  servername: fc.constantFrom(
    ...['shop.example.com', 'shop.example.com', 'SHOP.example.com', 'a.shop.example.com', 'b.shop.example.com'],
    ...['x.y.shop.example.com', 'example.com', 'www.example.com', 'localhost', 'other.test', undefined],
  ),
  ALPNProtocols: fc.shuffledSubarray(['h2', 'http/1.1', 'acme-tls/1', 'h2c']),
  localAddress: fc.constantFrom('127.0.0.1', '127.0.0.2', '127.0.0.9'),
  source: fc.constantFrom(
    '10.1.2.3',
    '10.2.3.4',
    '192.0.2.1',
    '127.0.0.9',
    '198.51.100.1',
    '2001:db8:1::5',
    '2001:db8:2::5',
  ),
  sourcePort: fc.constantFrom(4000, 4001, 4002),
  to: fc.constantFrom('198.51.100.1', '198.51.100.2', '203.0.113.1'),
  port: fc.constantFrom(443, 8443, 9443),
});

/** Envoy refuses two chains that one connection would fit equally well. */
function overlap(a: object, b: object) {
  const values = (one: object, key: string) => [one[key] ?? ''].flat().map((value) => JSON.stringify(value));
  return Object.keys(criteria).every((key) => values(a, key).some((value) => values(b, key).includes(value)));
}

/** Each chain has its label in every response, even in that to a ClientHello which it takes for HTTP. */
function envoyListener({ chains, hasDefault, hasInspector, hasProxy, hasMatcher }, port: number) {
  const chainOf = (label: string, isTls: boolean) => ({
    transport_socket: isTls ? tlsSocket() : undefined,
    filters: [answering('ok', { server_name: `<${label}>` })],
  });
  const distinct = chains.filter(
    ({ match }, index) => !chains.slice(0, index).some((other) => overlap(match, other.match)),
  );
  const listener = {
    address: socketAt(port),
    listener_filters: [
      ...(hasProxy ? [listenerFilters.proxy] : []),
      ...(hasInspector ? [listenerFilters.inspector] : []),
    ],
    filter_chains: distinct.map(({ match, isTls, isNamed }, index) => ({
      name: hasMatcher ? `chain ${index}` : isNamed ? `chain ${index % 3}` : undefined,
      filter_chain_match: match,
      ...chainOf(`chain ${index}`, isTls),
    })),
  };
  if (!hasMatcher) return { ...listener, default_filter_chain: hasDefault ? chainOf('default', true) : undefined };
  return { ...listener, filter_chain_matcher: routingOf({ listener, place: '' }).matcher };
}

const request = 'GET / HTTP/1.1\r\nhost: site\r\nconnection: close\r\n\r\n';

/** The label that a connection hears, in or outside TLS, and the key behind it. */
async function reach(
  port: number,
  hasProxy: boolean,
  { isTls, servername, ALPNProtocols, localAddress, source, ...rest },
) {
  const tcp = connect({ host: '127.0.0.1', port, localAddress });
  let [heard, key] = ['', undefined];
  const hear = (socket) =>
    new Promise((resolve) =>
      socket
        .on('data', (chunk) => (heard += chunk))
        .on('error', () => {})
        .on('close', resolve),
    );
  const ends = [hear(tcp)];
  if (hasProxy) tcp.write(proxyHeader(source, { ...rest, to: source.includes(':') ? '' : rest.to }));
  if (isTls) {
    const [outer, inner] = duplexPair();
    tcp.on('data', (chunk) => outer.write(chunk)).on('close', () => outer.end());
    outer.on('data', (chunk) => tcp.write(chunk)).on('error', () => {});
    const tls = connectTls({ socket: inner, servername, ALPNProtocols, rejectUnauthorized: false });
    tls.on('secureConnect', () => (key = keyOf(tls.getPeerX509Certificate()))).on('end', () => tls.destroy());
    tls.write(request);
    ends.push(hear(tls));
  } else tcp.write(request);
  await Promise.all(ends);
  return { label: /<(chain \d|default)>/.exec(heard)?.[1] ?? 'nothing', key };
}

async function compareRouting(t, binary: string, seed: number) {
  const drawn = await fc.sample(listener, { seed, numRuns: listenerCount });
  const connections = await fc.sample(connection, { seed, numRuns: listenerCount * connectionsEach });
  const ports = await Promise.all(drawn.map(() => freePort()));
  const listeners = drawn.map((one, index) => envoyListener(one, ports[index]));
  const team = await teamFolder(
    { static_resources: { listeners } },
    {
      aliases: ['*.shop.example.com'],
      experiment: { exclude: ['10.2.0.0/16'], arms: { treatment: { percent: 100 } } },
    },
  );
  const visitAll = async () => {
    const results = [];
    for (const [index, port] of ports.entries()) {
      const own = connections.slice(index * connectionsEach, (index + 1) * connectionsEach);
      results.push(...(await Promise.all(own.map((one) => reach(port, drawn[index].hasProxy, one)))));
    }
    return results;
  };

  const plain = await runEnvoy(team.dir, 'envoy.yaml', { binary });
  const before = await visitAll().finally(plain.stop);
  await team.attach('attached.json', { FIRSTFLIGHT_ENVOY: binary });
  const attached = await runEnvoy(team.dir, 'attached.json', { binary });
  t.after(attached.stop);
  const stack = await team.up();
  t.after(() => stack.stop());
  const after = await visitAll();

  const mistakes = connections.flatMap((one, index) => {
    const at = Math.floor(index / connectionsEach);
    // A wildcard in a certificate stands for one label.
    const isSite = /^([^.]+\.)?shop\.example\.com$/i.test(one.servername ?? '');
    const isExcluded = drawn[at].hasProxy && one.source === '10.2.3.4';
    const key = before[index].key && (isSite && !isExcluded ? 'ECDSA-P256' : 'RSA-2048');
    // A client that gives no name is the site's only on one of the site's chains.
    if (after[index].label === before[index].label && (after[index].key === key || !one.servername)) return [];
    const chains = listeners[at].filter_chains.map(({ filter_chain_match }) => filter_chain_match);
    return JSON.stringify({ before: before[index], after: after[index], connection: one, ...drawn[at], chains });
  });
  assert.equal(mistakes.length, 0, mistakes.slice(0, 5).join('\n'));
  const labels = new Set(before.map(({ label }) => label));
  assert.ok(labels.size >= 8 && labels.has('default') && labels.has('nothing'), [...labels].join());
  assert.ok(after.filter(({ key }) => key === 'ECDSA-P256').length > 50);
}

for (const [index, [name, tool]] of Object.entries({ newest: envoy, oldest: oldestEnvoy }).entries()) {
  test(`on the ${name} Envoy, each kind of connection reaches the same chain before and after`, async (t) =>
    compareRouting(t, await toolbox.ensure(tool), seed + index));
}
