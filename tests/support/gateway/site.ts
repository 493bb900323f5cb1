// A team's resources for Envoy Gateway, and visitors who keep coming.
import assert from 'node:assert/strict';
import { request } from 'node:https';
import type { TLSSocket } from 'node:tls';
import { repeat } from '../../../infra/host/repeat.ts';
import { eventually } from '../basics.ts';

const gatewayApi = 'gateway.networking.k8s.io/v1';
export const envoyGatewayApi = 'gateway.envoyproxy.io/v1alpha1';

export const resource = (apiVersion: string, kind: string, name: string, spec: object, namespace = 'shop') => ({
  apiVersion,
  kind,
  metadata: { name, namespace },
  spec,
});

export const proxyRef = (name: string, namespace?: string) => ({
  group: 'gateway.envoyproxy.io',
  kind: 'EnvoyProxy',
  name,
  namespace,
});

export const gatewayClass = (name = 'eg', spec = {}) => ({
  apiVersion: gatewayApi,
  kind: 'GatewayClass',
  metadata: { name },
  spec: { controllerName: 'gateway.envoyproxy.io/gatewayclass-controller', ...spec },
});

/** For NAME.example.com, with the Secret NAME-tls. */
export const https = (name: string, more = {}) => ({
  name,
  port: 443,
  protocol: 'HTTPS',
  hostname: `${name}.example.com`,
  tls: { certificateRefs: [{ name: `${name}-tls` }] },
  ...more,
});

export const gateway = (listeners: object[], spec = {}, name = 'public') =>
  resource(gatewayApi, 'Gateway', name, { gatewayClassName: 'eg', listeners, ...spec });

export const tlsSecret = (name: string, namespace: string, { fullchainPem, keyPem }) => ({
  apiVersion: 'v1',
  kind: 'Secret',
  type: 'kubernetes.io/tls',
  metadata: { name, namespace },
  stringData: { 'tls.crt': fullchainPem, 'tls.key': keyPem },
});

/** Envoy answers by itself, with the site's name and the path. */
export function route(site: string, path = '/', parent = 'public') {
  const name = `${site}${path.replaceAll('/', '-')}page`;
  const filters = [
    { type: 'ExtensionRef', extensionRef: { group: 'gateway.envoyproxy.io', kind: 'HTTPRouteFilter', name } },
  ];
  return [
    resource(envoyGatewayApi, 'HTTPRouteFilter', name, {
      directResponse: { statusCode: 200, body: { type: 'Inline', inline: `${site}${path}` } },
    }),
    resource(gatewayApi, 'HTTPRoute', name, {
      parentRefs: [{ name: parent }],
      hostnames: [`${site}.example.com`],
      rules: [{ matches: [{ path: { value: path } }], filters }],
    }),
  ];
}

/** Visitors of the pods that are ready, each visit with a user agent of its own, by which its row is found. */
export function visitorsOf(pods: { isReady: boolean; address: string; name: string }[], ca: string) {
  const visits = [];
  const open = new Set<Promise<unknown>>();

  function visit(site: string, client: number, { path = '/', pod = undefined, ...options } = {}) {
    const ready = pods.filter(({ isReady }) => isReady);
    // A balancer that hashes the address sends a client's next try to the same pod.
    const { address, name } = pod ?? ready[client % ready.length] ?? { address: '127.0.0.1' };
    const seen = { id: `visit-${visits.length}`, site, client, pod: name };
    visits.push(seen);
    const host = `${site}.example.com`;
    const localAddress = `10.99.${1 + (client >> 7)}.${1 + (client & 127)}`;
    const settings = {
      host: address,
      port: 10443,
      servername: host,
      path,
      localAddress,
      ca,
      agent: false,
      headers: { host, 'user-agent': seen.id },
    };
    const done = new Promise((resolve) => {
      const sent = request({ ...settings, ...options }, async (response) => {
        const { asn1Curve, serialNumber } = (response.socket as TLSSocket).getPeerCertificate();
        const version = (response.socket as TLSSocket).getProtocol();
        const body = (await response.toArray()).join('');
        resolve({
          key: asn1Curve ? 'ECDSA-P256' : 'RSA-2048',
          serial: serialNumber,
          version,
          body,
          status: response.statusCode,
        });
      });
      sent.on('error', (error) => resolve({ error: error.code })).end();
    }).then((outcome) => (open.delete(done), Object.assign(seen, outcome)));
    open.add(done);
    return done;
  }

  let turn = 0;
  const steady = repeat(60, async () => {
    const [site, client] = [++turn % 4 === 0 ? 'blog' : 'shop', (turn * 7) % 601];
    if ((await visit(site, client)).error) await visit(site, client);
  });
  return {
    visits,
    visit,
    /** Until the visits that are under way have ended. */
    drained: () => Promise.all(open),
    /** The next visits of the shop, once there are so many. */
    async next(count: number) {
      const from = visits.length;
      const ended = () => visits.slice(from).filter((one) => one.site === 'shop' && (one.key ?? one.error));
      return eventually(() => (assert.ok(ended().length >= count), ended()), 300_000);
    },
    stop: () => steady.stop(),
  };
}

/** firstflight.yaml for the site `shop`. */
export const gatewayConfig = {
  hostname: 'shop.example.com',
  edge: { gateway: 'gateway.yaml' },
  certificates: {
    rsa: { secret: 'shop/shop-tls', algorithm: 'RSA' },
    ecdsa: { secret: 'envoy-gateway-system/shop-ecdsa', algorithm: 'ECDSA' },
  },
  experiment: {
    name: 'ecdsa-rollout',
    arms: { control: { certificates: ['rsa'] }, treatment: { certificates: ['rsa', 'ecdsa'], percent: 0 } },
  },
};
