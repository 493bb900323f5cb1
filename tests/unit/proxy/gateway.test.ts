// What `attach` makes of a team's resources for Envoy Gateway, and what it refuses.
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { parse, stringify } from 'yaml';
import { standInProxy } from '../../../app/gateway/envoy-proxy.ts';
import { readTarget } from '../../../app/gateway/input.ts';
import { parseConfig } from '../../../model/config/index.ts';
import { merged } from '../../../model/merge.ts';
import { gatewayModel } from '../../../proxy/config/gateway/model.ts';
import { patchPolicy } from '../../../proxy/config/gateway/patch.ts';
import { scratchDir } from '../../support/basics.ts';
import { envoyGatewayApi, gateway, gatewayClass, gatewayConfig, https } from '../../support/gateway/site.ts';
import { proxyRef, resource } from '../../support/gateway/site.ts';

const dir = scratchDir();

function read(input: object[] | string | Buffer, changes = {}) {
  writeFileSync(
    join(dir, 'gateway.yaml'),
    Array.isArray(input) ? JSON.stringify({ kind: 'List', items: input }) : input,
  );
  const config = parseConfig(stringify(merged(gatewayConfig, changes)), join(dir, 'firstflight.yaml'));
  const { target } = readTarget(config);
  return { target, policy: patchPolicy(config, gatewayModel(config, '/shared'), target) };
}

const usual = [gatewayClass(), gateway([https('blog'), https('shop')])];
const withProxy = (spec: object) => [
  gatewayClass('eg', { parametersRef: proxyRef('team', 'ops') }),
  usual[1],
  resource(envoyGatewayApi, 'EnvoyProxy', 'team', spec, 'ops'),
];
const deployed = (envoyDeployment: object) => ({ provider: { type: 'Kubernetes', kubernetes: { envoyDeployment } } });
const patched = ({ policy }) => [...new Set(policy.spec.jsonPatches.map(({ name }) => name))].slice(1);

test('a List, several documents and JSON give the same patch', () => {
  const documents = `# ours\n---\n${usual.map((one) => stringify(one)).join('---\n')}---\n`;
  const lists = usual.map(({ apiVersion, kind, ...rest }) =>
    stringify({ apiVersion, kind: `${kind}List`, items: [rest] }),
  );
  const spellings = [
    stringify({ apiVersion: 'v1', kind: 'List', items: usual }),
    documents,
    documents.replaceAll('\n', '\r\n'),
    Buffer.from(`\ufeff${documents}`, 'utf16le'),
    JSON.stringify(usual, null, '\t'),
    lists.join('---\n'),
    stringify([usual[0], merged(usual[1], { spec: { infrastructure: null }, status: null })]),
  ];
  for (const text of spellings) assert.deepEqual(read(text).policy, read(usual).policy);
});

test("Envoy's listener is named after the first that Envoy Gateway builds on the port", () => {
  assert.deepEqual(patched(read(usual)), ['shop/public/blog']);
  assert.deepEqual(patched(read(usual, { edge: { xds_name_scheme_v2: true } })), ['tcp-443']);
  const status = { listeners: [{ name: 'blog', conditions: [{ type: 'Programmed', status: 'False' }] }] };
  assert.deepEqual(patched(read([usual[0], { ...usual[1], status }])), ['shop/public/shop']);
  const passed = https('vpn', { protocol: 'TLS', tls: { mode: 'Passthrough' } });
  const twoPorts = gateway([passed, https('shop'), https('shop', { name: 'other', port: 8443 })]);
  assert.deepEqual(patched(read([usual[0], twoPorts])), ['shop/public/shop', 'shop/public/other']);

  const dated = (one, creationTimestamp) => merged(one, { metadata: { creationTimestamp } });
  const older = dated(gateway([https('news')], {}, 'zebra'), '2026-01-01T00:00:00Z');
  const all = read([...withProxy({ mergeGateways: true }).with(1, dated(usual[1], '2026-02-01T00:00:00Z')), older]);
  assert.deepEqual([patched(all), all.policy.spec.targetRef.kind], [['shop/zebra/news'], 'GatewayClass']);
});

test('the name goes to the listener that Envoy would choose', () => {
  const [any, wide, narrow] = [undefined, '*.com', '*.example.com'].map((hostname, index) =>
    https('shop', { name: `l${index}`, hostname }),
  );
  const chosen = (...listeners) =>
    read([usual[0], gateway(listeners)]).target.listeners.map(({ listener }) => listener.name);
  assert.deepEqual([chosen(any), chosen(any, narrow, wide), chosen(narrow, https('shop'))], [['l0'], ['l2'], ['shop']]);
});

const arms = (changes: object) => ({ experiment: { arms: changes } });
const run = (controllerName: string) => [gatewayClass('eg', { controllerName }), usual[1]];
const refusals: [string, object[] | string, RegExp, object?][] = [
  [
    'passthrough',
    [usual[0], gateway([https('shop', { protocol: 'TLS', tls: { mode: 'Passthrough' } })])],
    /Gateway shop\/public, listener shop: it is TLS passthrough/,
  ],
  ['TLS without HTTP', [usual[0], gateway([https('shop', { protocol: 'TLS' })])], /listener shop: its protocol is TLS/],
  ['an unknown host', [usual[0], gateway([https('blog')])], /no Gateway has an HTTPS listener for shop.example.com/],
  ['an unknown alias', usual, /has no HTTPS listener for www.example.com/, { aliases: ['www.example.com'] }],
  [
    'an alias with other certificates',
    usual,
    /listener blog has other certificateRefs/,
    { aliases: ['blog.example.com'] },
  ],
  ['two Gateways', [...usual, gateway([https('shop')], {}, 'inner')], /Gateways shop\/public and shop\/inner/],
  ['Istio', run('istio.io/gateway-controller'), /Gateway shop\/public is Istio's/],
  ['Contour', run('projectcontour.io/gateway-controller'), /Gateway shop\/public is Contour's/],
  ['another controller', run('example.com/other'), /is run by example.com\/other/],
  ['no class', [usual[1]], /GatewayClass eg, which is not in the file/],
  ['no EnvoyProxy', withProxy({}).slice(0, 2), /EnvoyProxy ops\/team, which is not in the file/],
  [
    'an old Envoy',
    withProxy(deployed({ container: { image: 'r.example.com:5000/envoy:distroless-v1.38.3@sha256:ab' } })),
    /EnvoyProxy ops\/team: its image .* has Envoy 1.38/,
  ],
  [
    'an old Envoy Gateway',
    [...usual, { kind: 'Deployment', spec: { containers: [{ image: 'envoyproxy/gateway:v1.8.2' }] } }],
    /is Envoy Gateway 1.8/,
  ],
  ['no pods', withProxy({ provider: { type: 'Host' } }), /its provider is Host/],
  [
    'a name that would be code',
    [usual[0], gateway([https('shop', { name: "x')]" })])],
    /Gateway public: spec.listeners.0.name: is not a name/,
  ],
  ['an empty file', '', /has no Gateway/],
  ['broken YAML', 'kind: List\nitems: [\n', /gateway.yaml:3: /],
  ['another control', usual, /control has the Secret shop\/old/, { certificates: { rsa: { secret: 'shop/old' } } }],
  [
    "control's own settings",
    usual,
    /control has TLS settings of its own/,
    arms({ control: { tls: { min_version: '1.3' } } }),
  ],
  [
    'a Secret out of reach',
    usual,
    /shop\/ecdsa is not in envoy-gateway-system/,
    { certificates: { ecdsa: { secret: 'shop/ecdsa' } } },
  ],
  [
    'a Secret that everyone gets',
    [
      usual[0],
      gateway([
        https('shop', {
          tls: { certificateRefs: [{ name: 'shop-tls' }, { name: 'shop-ecdsa', namespace: 'envoy-gateway-system' }] },
        }),
      ]),
    ],
    /control serves it too/,
  ],
  [
    'a certificate that is a file',
    usual,
    /certificates.pem.secret: is missing/,
    { certificates: { pem: { chain: 'a.pem' } } },
  ],
];
for (const [name, input, message, changes] of refusals)
  test(`refuses ${name}`, () => assert.throws(() => read(input, changes), message));

const additions = {
  annotations: {},
  volumes: [{ name: 'ours' }],
  volumeMounts: [],
  initContainers: [{ name: 'ours' }],
};
const standIn = (input: object[]) => standInProxy('gateway.yaml', read(input).target, { name: 'loader' }, additions);

test("each kind of the team's bootstrap keeps what it has, and gets the module's listener", () => {
  const own = { op: 'add', path: '/node/id', value: 'a' };
  const { jsonPatches } = standIn(withProxy({ bootstrap: { type: 'JSONPatch', jsonPatches: [own] } })).spec.bootstrap;
  assert.deepEqual(jsonPatches, [own, { op: 'add', path: '/static_resources/listeners/0', value: { name: 'loader' } }]);
  for (const type of ['Merge', 'Replace', undefined]) {
    const value = 'node: { id: a }\nstaticResources: { listeners: [{ name: theirs }] }';
    const { bootstrap } = standIn(withProxy({ bootstrap: { type, value } })).spec;
    const listeners = [{ name: 'loader' }, { name: 'theirs' }];
    assert.deepEqual(
      [bootstrap.type, parse(bootstrap.value)],
      [type, { node: { id: 'a' }, static_resources: { listeners } }],
    );
  }
});

test('resources that were saved after the attach give the same EnvoyProxy', () => {
  const own = resource(envoyGatewayApi, 'EnvoyProxy', 'own', { mergeType: 'JSONMerge', concurrency: 4 });
  const naming = (name) => merged(usual[1], { spec: { infrastructure: { parametersRef: proxyRef(name) } } });
  const [ofClass, , classProxy] = withProxy(deployed({ pod: { volumes: [{ name: 'theirs' }] } }));
  for (const before of [usual[1], naming('own')]) {
    const first = standIn([ofClass, classProxy, own, before]);
    assert.deepEqual(first.spec.provider.kubernetes.envoyDeployment.pod.volumes, [
      { name: 'theirs' },
      { name: 'ours' },
    ]);
    assert.deepEqual(standIn([ofClass, classProxy, own, naming(first.metadata.name), first]), first);
  }
});

test('an EnvoyProxy whose copy would not work is refused', () => {
  const patch = { type: 'JSONMerge', value: { spec: { template: { spec: { volumes: [] } } } } };
  assert.throws(
    () => standIn(withProxy(deployed({ patch }))),
    /ops\/team: its JSONMerge patch replaces the pod's volumes/,
  );
  assert.throws(() => standIn(withProxy({ backendTLS: { clientCertificateRef: { name: 'a' } } })), /works only in ops/);
});
