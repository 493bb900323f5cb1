// A whole rollout on the real Envoy Gateway, with real Envoy and the sidecar's own command, under steady traffic.
// The commands are those that `attach` and `detach` print. What each visitor was served is the witness.
import assert from 'node:assert/strict';
import { X509Certificate } from 'node:crypto';
import { appendFileSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { after, test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { newRoot } from '../../support/authority.ts';
import { eventually, scratchDir } from '../../support/basics.ts';
import { issueChain } from '../../support/certs.ts';
import { firstflight } from '../../support/cli.ts';
import { startCluster, system } from '../../support/gateway/cluster.ts';
import { inNamespaces } from '../../support/gateway/namespace.ts';
import {
  envoyGatewayApi,
  gateway,
  gatewayClass,
  https,
  proxyRef,
  resource,
  route,
} from '../../support/gateway/site.ts';
import { tlsSecret, visitorsOf } from '../../support/gateway/site.ts';

await inNamespaces(import.meta.filename, async () => {
  const cluster = await startCluster();
  const { apply, shell, api, startPod } = cluster;
  const [trusted, untrusted] = [await newRoot('trusted'), await newRoot('untrusted')];
  const [authority, stranger] = [await trusted.issuer(), await untrusted.issuer()];
  const chainOf = (site: string, leaf = 'RSA-2048', by = authority) =>
    issueChain({ names: [`${site}.example.com`], leaf, authority: by });
  const serialOf = ({ fullchainPem }) => new X509Certificate(fullchainPem).serialNumber;
  const deployment = {
    replicas: 2,
    pod: { labels: { team: 'shop' } },
    container: { env: [{ name: 'TEAM', value: 'shop' }] },
  };
  const teamProxy = resource(
    envoyGatewayApi,
    'EnvoyProxy',
    'team',
    { concurrency: 1, provider: { type: 'Kubernetes', kubernetes: { envoyDeployment: deployment } } },
    system,
  );
  await apply(
    teamProxy,
    gatewayClass('eg', { parametersRef: proxyRef('team', system) }),
    ...(await Promise.all(
      ['blog', 'shop', 'news'].map(async (site) => tlsSecret(`${site}-tls`, 'shop', await chainOf(site))),
    )),
    gateway([https('blog'), https('shop')]),
    ...['blog', 'shop'].flatMap((site) => route(site)),
  );

  const plainWorkload = await cluster.workloadOf('-name=public');
  const pods = [await startPod(plainWorkload), await startPod(plainWorkload)];
  for (const pod of pods) await pod.ready();
  const traffic = visitorsOf(pods, trusted.pem);
  let web;
  after(async () => {
    await traffic.stop();
    await Promise.all([...pods, web].map((pod) => pod?.end()));
    await cluster.stop();
  });

  const hasSidecar = (spec) => spec.initContainers?.some(({ name }) => name === 'firstflight');
  async function replacePod(index: number, workload) {
    const [old, fresh] = [pods[index], await startPod(workload)];
    await fresh.ready();
    pods[index] = fresh;
    await old.end(traffic.drained);
    return old;
  }
  const dir = scratchDir();
  const out = join(dir, 'firstflight-resources');
  const here = (...args: string[]) => firstflight(args, { cwd: dir, env: cluster.passwords });
  const inWeb = (...args: string[]) => web.exec('main', ['firstflight', ...args]);
  async function json(asked, code = 0) {
    const result = await asked;
    assert.equal(result.code, code, result.stdout + result.stderr);
    return JSON.parse(result.stdout);
  }
  const save = async () =>
    writeFileSync(join(dir, 'gateway.yaml'), await shell('kubectl get gatewayclass,gateway,envoyproxy -A -o yaml'));
  const paste = (commands: string[], cwd = out) => cluster.paste(commands, cwd);
  const healthy = (summary: RegExp) =>
    eventually(async () => assert.match((await json(inWeb('status', '--json'))).summary.pods.join(), summary), 180_000);
  const problem = (pattern: RegExp) =>
    eventually(
      async () => assert.match((await json(inWeb('status', '--json'), 1)).problems.join('\n'), pattern),
      180_000,
    );
  const keysOf = (visits) => [...new Set(visits.map(({ key, error }) => key ?? error))].sort();
  const both = ['ECDSA-P256', 'RSA-2048'];
  let hasFailed = false;
  /** Each step builds on those before, so none is tried after a failure. */
  const step = (name: string, work: (t) => Promise<void>) =>
    test(name, async (t) => {
      assert.ok(!hasFailed, 'an earlier step failed');
      hasFailed = true;
      await work(t).catch((error) => {
        for (const pod of [...pods, ...(web ? [web] : [])])
          console.error(`The log of ${pod.name}:\n${pod.log().slice(-1500)}`);
        console.error(error);
        throw error;
      });
      hasFailed = false;
    });
  let [guide, workload, recordedFrom, recordedTo, broken] = [];

  step('the patch alone costs no visitor, and a pod that lacks the module never gets ready', async () => {
    await save();
    await json(here('init', '--gateway', 'gateway.yaml', '--hostname', 'shop.example.com', '--json'));
    appendFileSync(join(dir, 'firstflight.yaml'), `store: ${JSON.stringify(cluster.logins)}\n`);
    guide = await json(here('attach', '--out', out, '--json'));
    await shell('kubectl apply -f 3-patch.yaml', { cwd: out });
    await eventually(() => pods.forEach((pod) => assert.match(pod.log(), /rejected.*envoy-gateway-proxy-ready/s)));
    const lacking = await startPod(plainWorkload);
    await eventually(() => assert.match(lacking.log(), /rejected.*envoy-gateway-proxy-ready/s), 120_000);
    assert.deepEqual(keysOf(await traffic.next(30)), ['RSA-2048']);
    assert.equal(lacking.isReady, false);
    await lacking.end();
    await shell(guide.all_control);
  });

  step(
    "the pods get the sidecar and keep the team's settings, and serve without any Secret of firstflight's",
    async () => {
      await paste(guide.steps.slice(1, 3).flatMap(({ commands }) => commands));
      workload = await cluster.workloadOf('-name=public', hasSidecar);
      const { metadata, spec } = workload.spec.template;
      assert.deepEqual(
        [workload.spec.replicas, metadata.labels.team, spec.containers[0].env.at(-1)],
        [2, 'shop', { name: 'TEAM', value: 'shop' }],
      );
      assert.deepEqual(
        (await api.get(`/apis/${envoyGatewayApi}/namespaces/${system}/envoyproxies/team`)).metadata.generation,
        1,
      );
      await shell(`kubectl label namespace ${system} pod-security.kubernetes.io/enforce=restricted`);
      const admitted = await api.create(system, {
        apiVersion: 'v1',
        kind: 'Pod',
        metadata: { ...metadata, name: 'admitted' },
        spec,
      });
      assert.deepEqual([admitted.status, admitted.warning], [201, undefined], admitted.message);
      await replacePod(0, workload);
      assert.deepEqual(keysOf(await traffic.next(20)), ['RSA-2048']);

      const [, , generate, create] = guide.steps[0].commands;
      await paste([
        generate,
        ...Object.entries(cluster.passwords).map(([key, value]) => `echo ${key}=${value} >> secrets.env`),
        create,
      ]);
      web = await startPod(
        await api.get(`/apis/apps/v1/namespaces/${system}/statefulsets/firstflight-web`),
        'firstflight-web-0',
      );
      for (const index of pods.keys()) await replacePod(index, workload);
      await web.ready();
      await problem(/and 1 more: The EnvoyPatchPolicy firstflight is not applied/);
      assert.match((await json(inWeb('verdict', '--json'), 3)).holds.join(), /is not applied/);
    },
  );

  step('with the patch each pod records, and treatment opens once its Secret is there', async () => {
    await paste(guide.steps[3].commands);
    await problem(/and 1 more: Arm treatment gets no clients/);
    recordedFrom = traffic.visits.length;
    assert.equal((await inWeb('rollout', 'set', '50')).code, 1);
    await apply(tlsSecret('shop-tls-ecdsa', system, await chainOf('shop', 'ECDSA-P256')));
    await healthy(/^2 of 2 at treatment 0%/);
    assert.deepEqual(keysOf(await traffic.next(150)), ['RSA-2048']);
    for (const percent of [10, 50])
      assert.deepEqual((await json(inWeb('rollout', 'set', String(percent), '--json'))).pods, {
        confirmed: 2,
        total: 2,
        reasons: [],
      });
    const visits = await traffic.next(150);
    const share = visits.filter(({ key }) => key === 'ECDSA-P256').length / visits.length;
    assert.ok(share > 0.35 && share < 0.65, `${share} have ECDSA`);
    // Envoy alone would fail this client, which has ECDSA signatures and only RSA suites.
    const { client } = visits.find(({ key }) => key === 'ECDSA-P256');
    for (const pod of pods) assert.equal((await traffic.visit('shop', client, { pod })).key, 'ECDSA-P256');
    assert.equal(
      (await traffic.visit('shop', client, { maxVersion: 'TLSv1.2', ciphers: 'ECDHE-RSA-AES128-GCM-SHA256' })).key,
      'RSA-2048',
    );
  });

  step("the team's new route, listener and policy apply in both arms", async () => {
    const added = [{ op: 'add', path: '/spec/listeners/1', value: https('news') }];
    await shell(`kubectl -n shop patch gateway public --type json --patch '${JSON.stringify(added)}'`);
    const tls = { ciphers: ['ECDHE-RSA-AES128-GCM-SHA256', 'ECDHE-ECDSA-AES256-GCM-SHA384'] };
    const targetRefs = [{ group: 'gateway.networking.k8s.io', kind: 'Gateway', name: 'public', sectionName: 'shop' }];
    const policy = { targetRefs, tls, connection: { connectionLimit: { value: 1000 } } };
    await apply(
      resource(envoyGatewayApi, 'ClientTrafficPolicy', 'shop', policy),
      ...route('shop', '/sale'),
      ...route('news'),
    );
    const seen = await traffic.next(20);
    const clients = both.map((wanted) => seen.find(({ key }) => key === wanted).client);
    for (const pod of pods) {
      await eventually(async () =>
        assert.equal((await traffic.visit('shop', clients[0], { pod, path: '/sale' })).body, 'shop/sale'),
      );
      await eventually(() =>
        assert.match(
          readFileSync(join(pod.volume('firstflight-shared'), 'shared/split.json'), 'utf8'),
          /"ecdsa_ciphers":\[49196\]/,
        ),
      );
      await eventually(async () => assert.equal((await traffic.visit('news', 1, { pod })).body, 'news/'));
    }
    await sleep(1000);
    const onSale = await Promise.all(clients.map((client) => traffic.visit('shop', client, { path: '/sale' })));
    assert.deepEqual(
      onSale.map(({ key, body }) => [key, body]),
      both.map((key) => [key, 'shop/sale']),
    );
    // Under Envoy's own suites this client would get ECDSA. Its row must follow the policy.
    const older = { maxVersion: 'TLSv1.2', ciphers: 'ECDHE-ECDSA-AES128-GCM-SHA256:ECDHE-RSA-AES128-GCM-SHA256' };
    assert.equal((await traffic.visit('shop', clients[0], older)).key, 'RSA-2048');
    await healthy(/^2 of 2 at treatment 50%/);
  });

  step('renewals of both Secrets arrive with no restart', async () => {
    const [rsa, ecdsa] = [await chainOf('shop'), await chainOf('shop', 'ECDSA-P256')];
    await apply(tlsSecret('shop-tls', 'shop', rsa), tlsSecret('shop-tls-ecdsa', system, ecdsa));
    await eventually(async () =>
      assert.deepEqual(
        new Set((await traffic.next(30)).map(({ serial }) => serial)),
        new Set([rsa, ecdsa].map(serialOf)),
      ),
    );
    await healthy(/^2 of 2 at treatment 50%/);
  });

  step('a pod whose sidecar is killed serves on, and one that ends is not waited for', async () => {
    const [pod] = pods;
    const childOf = (pid) => readFileSync(`/proc/${pid}/task/${pid}/children`, 'utf8').split(' ')[0];
    process.kill(Number(childOf(childOf(pod.containers.firstflight.pid))), 'SIGKILL');
    const visits = (await traffic.next(60)).filter((one) => one.pod === pod.name);
    assert.deepEqual([keysOf(visits), pod.isReady], [both, true]);
    await eventually(
      () => assert.equal(pod.log().match(/Running collector, edge|Running edge, collector/g).length, 2),
      120_000,
    );
    const ended = await replacePod(1, workload);
    await healthy(/^2 of 2 at treatment 50%/);
    const { freshness, holds } = JSON.parse((await inWeb('verdict', '--json')).stdout);
    assert.deepEqual([freshness.fresh, holds], [true, []]);
    assert.equal(
      (await json(inWeb('status', '--json'))).pods.some(({ edge }) => edge === ended.name),
      false,
    );
  });

  step('the guard rolls back a chain that visitors reject', async () => {
    broken = { from: traffic.visits.length };
    await apply(tlsSecret('shop-tls-ecdsa', system, await chainOf('shop', 'ECDSA-P256', stranger)));
    await eventually(
      async () =>
        assert.equal(
          (await json(inWeb('rollout', 'history', '--json'))).stages.find((one) => one.in_force).cause,
          'rollback',
        ),
      300_000,
    );
    await healthy(/^2 of 2 at treatment 0%/);
    broken.to = traffic.visits.length;
    assert.deepEqual(keysOf(await traffic.next(40)), ['RSA-2048']);
    const sound = await chainOf('shop', 'ECDSA-P256');
    await apply(tlsSecret('shop-tls-ecdsa', system, sound));
    const copyIn = (pod) =>
      readFileSync(join(pod.volume('firstflight-shared'), 'shared/certificates/ecdsa/current/fullchain.pem'));
    await eventually(() =>
      pods.forEach((pod) => assert.equal(serialOf({ fullchainPem: copyIn(pod) }), serialOf(sound))),
    );
    assert.equal((await json(inWeb('rollout', 'set', '100', '--fresh', '--json'))).pods.confirmed, 2);
    assert.deepEqual(keysOf(await traffic.next(30)), ['ECDSA-P256']);
  });

  step('an abort reaches each pod, and so does the command that needs no store', async () => {
    assert.deepEqual((await json(inWeb('rollout', 'abort', '--json'))).pods, { confirmed: 2, total: 2, reasons: [] });
    assert.deepEqual(keysOf(await traffic.next(30)), ['RSA-2048']);
    await json(inWeb('rollout', 'set', '100', '--json'));
    recordedTo = traffic.visits.length;
    await traffic.drained();
    await shell(guide.all_control);
    await problem(/and 1 more: The EnvoyPatchPolicy firstflight is not applied/);
    assert.deepEqual(keysOf(await traffic.next(30)), ['RSA-2048']);
  });

  step(
    'a patch that finds no chain, or half of its way, changes nothing for visitors and shows in status',
    async () => {
      const patch = readFileSync(join(out, '3-patch.yaml'), 'utf8');
      const faults = [
        [
          patch.replaceAll("'shop/public/shop'", "'shop/public/gone'"),
          /half applied to the listener shop\/public\/blog/,
        ],
        [
          patch.replaceAll('shop/public/blog', 'tcp-443'),
          /no listener named tcp-443. Set edge.xds_name_scheme_v2 to false/,
        ],
        [patch.replace('/access_log/-', '/no_such_field/-'), /half applied/],
      ];
      for (const [input, pattern] of faults) {
        await shell('kubectl apply -f -', { input });
        await problem(pattern);
        assert.deepEqual(keysOf(await traffic.next(20)), ['RSA-2048']);
      }
      await paste(guide.steps[3].commands);
      await healthy(/^2 of 2 at treatment 100%/);
    },
  );

  step("detach leaves the team's own resources serving treatment", async () => {
    // Envoy Gateway would remove the pods if this took effect.
    await shell('kubectl delete -f 2-pods.yaml --wait=false', { cwd: out });
    await save();
    const { commands, warnings } = await json(
      here('detach', '--keep', 'treatment', '--out', 'kept.yaml', '--force', '--json'),
    );
    assert.doesNotMatch(warnings.join(), /older than/);
    assert.equal((await cluster.workloadOf('-name=public', hasSidecar)).metadata.uid, workload.metadata.uid);
    await paste(commands, dir);
    await paste(readFileSync(join(out, 'way-out.sh'), 'utf8').split('\n'));
    await shell('kubectl apply -f kept.yaml', { cwd: dir });
    const plain = await cluster.workloadOf('-name=public', (spec) => !hasSidecar(spec));
    assert.deepEqual(plain.spec.template, plainWorkload.spec.template);
    for (const index of pods.keys()) await replacePod(index, plain);
    assert.deepEqual(keysOf(await traffic.next(30)), ['ECDSA-P256']);
    assert.equal(
      await shell('kubectl get envoyproxy,envoypatchpolicy -A -o name'),
      'envoyproxy.gateway.envoyproxy.io/team\n',
    );
  });

  step('no visitor failed but on the broken chain, the other site is untouched, and rows are exact', async (t) => {
    await traffic.stop();
    const all = traffic.visits.map((one, index) => ({ ...one, index }));
    const [shop, blog] = ['shop', 'blog'].map((site) => all.filter((one) => one.site === site));
    const failed = shop.filter(({ error }) => error);
    assert.deepEqual(
      failed.filter(({ index }) => index < broken.from || index >= broken.to),
      [],
    );
    assert.deepEqual(
      shop.filter(({ error, status }) => !error && status !== 200),
      [],
    );
    assert.deepEqual(
      [keysOf(blog), new Set(blog.map(({ serial, body }) => `${serial} ${body}`)).size],
      [['RSA-2048'], 1],
    );

    const rows = await cluster.store.reader.rows(
      'SELECT user_agent, sni, edge, cert_key, arm, had_request FROM handshakes',
    );
    assert.deepEqual([...new Set(rows.map(({ sni }) => sni))], ['shop.example.com']);
    const byVisit = Map.groupBy(rows, ({ user_agent }) => user_agent);
    const recorded = shop.filter(({ index, error }) => index >= recordedFrom && index < recordedTo && !error);
    // A new pod serves its first visitors before it has read control's chain, and their rows do not name the key.
    const wrong = recorded.filter(
      ({ id, pod, key }) =>
        byVisit.get(id)?.length !== 1 ||
        byVisit.get(id)[0].edge !== pod ||
        (byVisit.get(id)[0].cert_key ?? 'RSA-2048') !== key,
    );
    assert.deepEqual(
      wrong.map((one) => [one, byVisit.get(one.id)]),
      [],
    );
    assert.deepEqual(
      rows.filter(({ had_request }) => !had_request).map(({ arm }) => arm),
      failed.map(() => 'treatment'),
    );
    t.diagnostic(
      `${all.length} visits; ${recorded.length} checked against their rows; ${failed.length} failed on the broken chain`,
    );
  });
});
