// A sidecar's check of the patch. The listeners are those of a real Envoy under Envoy Gateway 1.9.1, after a
// ClientTrafficPolicy has narrowed the site's cipher suites and limited its connections.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { packagePath } from '../../../infra/files.ts';
import { parseConfig } from '../../../model/config/index.ts';
import { merged } from '../../../model/merge.ts';
import { gatewayModel } from '../../../proxy/config/gateway/model.ts';
import { verifyPatch } from '../../../proxy/config/gateway/verify.ts';
import { gatewayConfig } from '../../support/gateway/site.ts';

const namesBySecret = {
  'shop/shop-tls': ['shop.example.com'],
  'shop/second': ['www.example.com', 'shop.example.com'],
  'shop/wildcard': ['*.example.com'],
};

function verify(damage = () => {}, changes = {}) {
  const dumped = JSON.parse(readFileSync(packagePath('tests/fixtures/gateway-listeners.json'), 'utf8'));
  const [ready, site] = ['envoy-gateway-proxy-ready', 'shop/'].map((name) =>
    dumped.find((one) => one.name.startsWith(name)),
  );
  const { listener } = site.active_state;
  damage({ ready, site, listener, chains: listener.filter_chains, copy: listener.filter_chains.at(-1) });
  const config = parseConfig(JSON.stringify(merged(gatewayConfig, changes)), 'firstflight.yaml');
  return verifyPatch(
    config,
    gatewayModel(config, '/firstflight/shared'),
    dumped,
    (secret) => namesBySecret[secret] ?? [],
  );
}

const tlsOf = (chain) => chain.transport_socket.typed_config.common_tls_context;

test("a whole patch passes, and the module is told of the policy's cipher suites", () => {
  const offers = Object.values(verify().offers);
  assert.deepEqual(offers.map(({ certificates }) => certificates.join()).sort(), ['rsa', 'rsa,ecdsa']);
  for (const offer of offers)
    assert.deepEqual([offer.rsa_ciphers, offer.ecdsa_ciphers, offer.is_exact], [[0xc02f], [0xc02c], true]);
});

const withSecret =
  (name: string) =>
  ({ chains }) =>
    chains
      .filter((chain) => chain.name === 'shop/public/shop')
      .forEach((chain) => tlsOf(chain).tls_certificate_sds_secret_configs.push({ name }));

test("a Secret among the listener's is a problem only if Envoy may choose it for the site", () => {
  assert.throws(
    () => verify(withSecret('shop/second')),
    /certificateRefs have shop\/second, which covers shop.example.com/,
  );
  assert.equal(verify(withSecret('shop/wildcard')).split.length, 1);
});

const halfApplied = /half applied to the listener shop\/public\/blog/;
const faults = [
  ['a missing copy', ({ chains }) => chains.pop(), halfApplied],
  ['a copy without its certificate', ({ copy }) => tlsOf(copy).tls_certificate_sds_secret_configs.pop(), halfApplied],
  ["a copy without the module's network filter", ({ copy }) => copy.filters.splice(1, 1), halfApplied],
  [
    "a copy without the module's request filter",
    ({ copy }) => copy.filters.at(-1).typed_config.http_filters.shift(),
    halfApplied,
  ],
  ['a copy with other TLS settings', ({ copy }) => delete tlsOf(copy).tls_params, halfApplied],
  ['no listener filter', ({ listener }) => listener.listener_filters.pop(), halfApplied],
  ['no access log', ({ listener }) => listener.access_log.pop(), halfApplied],
  [
    'no guard on the readiness listener',
    ({ ready }) => ready.active_state.listener.filter_chains.pop(),
    /missed the readiness listener/,
  ],
  ['a listener under another name', ({ site }) => (site.name = 'tcp-443'), /Set edge.xds_name_scheme_v2 to true/],
  [
    'an update that Envoy rejected',
    ({ site }) => (site.error_state = { details: 'no such cluster' }),
    /rejected the listener .*no such cluster/,
  ],
  [
    'a patch for other arms',
    undefined,
    halfApplied,
    { experiment: { arms: { treatment: { certificates: ['ecdsa'] } } } },
  ],
  ['a Gateway with another Secret', undefined, halfApplied, { certificates: { rsa: { secret: 'shop/old' } } }],
  ['a name that the patch lacks', undefined, /no longer serves www.example.com/, { aliases: ['www.example.com'] }],
];
for (const [name, damage, message, changes] of faults)
  test(`finds ${name}`, () => assert.throws(() => verify(damage, changes), message));
