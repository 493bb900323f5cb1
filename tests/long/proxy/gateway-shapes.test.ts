// Other ways in which teams run Envoy Gateway. Each gets a pod from the workload that the real one makes.
import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { after, test } from 'node:test';
import { newRoot } from '../../support/authority.ts';
import { eventually, scratchDir } from '../../support/basics.ts';
import { issueChain } from '../../support/certs.ts';
import { firstflight } from '../../support/cli.ts';
import { startCluster, system } from '../../support/gateway/cluster.ts';
import { inNamespaces } from '../../support/gateway/namespace.ts';
import { envoyGatewayApi, gateway, gatewayClass, gatewayConfig, https, proxyRef } from '../../support/gateway/site.ts';
import { resource, route, tlsSecret, visitorsOf } from '../../support/gateway/site.ts';

await inNamespaces(import.meta.filename, async () => {
  const cluster = await startCluster({ runtimeFlags: { enabled: ['XDSNameSchemeV2'] } });
  const { apply, shell } = cluster;
  const root = await newRoot('trusted');
  const authority = await root.issuer();
  const secretOf = async (name: string, namespace: string, site: string, leaf: string) =>
    tlsSecret(name, namespace, await issueChain({ names: [`${site}.example.com`], leaf, authority }));
  await apply(
    gatewayClass(),
    await secretOf('shop-tls', 'shop', 'shop', 'RSA-2048'),
    await secretOf('blog-tls', 'shop', 'blog', 'RSA-2048'),
    await secretOf('shop-ecdsa', system, 'shop', 'ECDSA-P256'),
    {
      apiVersion: 'v1',
      kind: 'Secret',
      metadata: { name: 'firstflight', namespace: system },
      stringData: cluster.passwords,
    },
  );
  const traffic = visitorsOf([], root.pem);
  await traffic.stop();
  after(() => cluster.stop());

  const kubernetes = (settings: object) => ({ provider: { type: 'Kubernetes', kubernetes: settings } });
  const shapes = {
    // No EnvoyProxy, no TLS inspector, another site's certificate in the chain, and an arm with settings of its own.
    bare: {
      listeners: [
        https('shop', { hostname: undefined, tls: { certificateRefs: [{ name: 'blog-tls' }, { name: 'shop-tls' }] } }),
      ],
      treatment: { certificates: ['ecdsa'], tls: { max_version: '1.2' } },
    },
    daemon: {
      listeners: [https('shop', { hostname: '*.example.com' }), https('shop', { name: 'other', port: 8443 })],
      proxy: {
        ...kubernetes({ envoyDaemonSet: { container: { securityContext: { runAsUser: 1234 } } } }),
        bootstrap: { type: 'Merge', value: 'stats_flush_interval: 7s' },
        telemetry: { metrics: { prometheus: { disable: true } } },
      },
    },
    merged: { listeners: [https('shop')], proxy: { mergeGateways: true }, isMerged: true },
  };

  for (const [name, { listeners, proxy, isMerged, treatment }] of Object.entries(shapes)) {
    test(`${name}: the pod splits, and the way out leaves the workload as it was`, async () => {
      const spec = isMerged
        ? { gatewayClassName: name }
        : proxy && { infrastructure: { parametersRef: proxyRef(name) } };
      await apply(
        ...(proxy ? [resource(envoyGatewayApi, 'EnvoyProxy', name, proxy)] : []),
        ...(isMerged
          ? [gatewayClass(name, { parametersRef: proxyRef(name, 'shop') }), gateway([https('blog')], spec, 'first')]
          : []),
        gateway(listeners, spec, name),
        ...route('shop', '/', name),
      );
      const owner = isMerged ? `class=${name}` : `-name=${name}`;
      const before = await cluster.workloadOf(owner);
      const dir = scratchDir();
      const { edge, experiment } = gatewayConfig;
      const arms = { ...experiment.arms, treatment: { ...experiment.arms.treatment, ...treatment, percent: 50 } };
      const config = {
        ...gatewayConfig,
        edge: { ...edge, xds_name_scheme_v2: true },
        experiment: { name, arms },
        store: cluster.logins,
      };
      writeFileSync(join(dir, 'firstflight.yaml'), JSON.stringify(config));
      writeFileSync(join(dir, 'gateway.yaml'), await shell('kubectl get gatewayclass,gateway,envoyproxy -A -o json'));
      const attached = await firstflight(['attach', '--out', '.', '--json'], { cwd: dir });
      assert.equal(attached.code, 0, attached.stderr);
      await cluster.paste(
        JSON.parse(attached.stdout)
          .steps.slice(2)
          .flatMap(({ commands }) => commands),
        dir,
      );

      const pod = await cluster.startPod(await cluster.workloadOf(owner, ({ initContainers }) => initContainers));
      await pod.ready();
      await eventually(async () => {
        const { code, stdout } = await pod.exec('firstflight', ['firstflight', 'status']);
        assert.ok(code === 0 && stdout.includes('treatment 50%, on your own Envoy'), stdout);
      }, 180_000);
      for (const { port } of listeners) {
        const options = { pod, port: port === 443 ? 10443 : port };
        const visits = await Promise.all(
          Array.from({ length: 30 }, (_, client) => traffic.visit('shop', client, options)),
        );
        const kinds = new Set(visits.map(({ key, version, body, error }) => error ?? `${key} ${version} ${body}`));
        assert.deepEqual(
          kinds,
          new Set(['RSA-2048 TLSv1.3 shop/', `ECDSA-P256 TLSv${treatment?.tls.max_version ?? '1.3'} shop/`]),
        );
      }
      if (isMerged) {
        const refs = [{ name: 'shop-tls' }, { name: 'rival' }];
        await apply(
          await secretOf('rival', 'shop', 'shop', 'ECDSA-P256'),
          gateway([https('shop', { tls: { certificateRefs: refs } })], spec, name),
        );
        await eventually(async () =>
          assert.match(
            (await pod.exec('firstflight', ['firstflight', 'status'])).stdout,
            /certificateRefs have shop\/rival/,
          ),
        );
      }
      await pod.end();
      const stored = await cluster.store.reader.rows(
        'SELECT count() AS rows FROM handshakes WHERE experiment = {name:String}',
        { name },
      );
      assert.deepEqual(stored, [{ rows: 30 * listeners.length }]);

      await cluster.paste(readFileSync(join(dir, 'way-out.sh'), 'utf8').split('\n'), dir);
      const again = await cluster.workloadOf(owner, ({ initContainers }) => !initContainers);
      assert.deepEqual([again.metadata.uid, again.spec], [before.metadata.uid, before.spec]);
      await shell(`kubectl -n shop delete gateway ${name}`);
    });
  }

  test('the API server takes the store and the web app under the restricted policy', async () => {
    const dir = scratchDir();
    await apply(gateway([https('shop')]));
    writeFileSync(join(dir, 'firstflight.yaml'), JSON.stringify(gatewayConfig));
    writeFileSync(join(dir, 'gateway.yaml'), await shell('kubectl get gatewayclass,gateway,envoyproxy -A -o yaml'));
    assert.equal((await firstflight(['attach', '--out', '.'], { cwd: dir })).code, 0);
    await shell(
      `kubectl label namespace ${system} pod-security.kubernetes.io/enforce=restricted pod-security.kubernetes.io/warn=restricted`,
    );
    const made = await shell('kubectl apply --warnings-as-errors -f 1-store.yaml -o name', { cwd: dir });
    assert.deepEqual(made.match(/statefulset.*/g), [
      'statefulset.apps/firstflight-clickhouse',
      'statefulset.apps/firstflight-web',
    ]);
  });
});
