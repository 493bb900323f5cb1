// A Kubernetes API server with Envoy Gateway's CRDs, the real Envoy Gateway on it, and a store that its pods reach.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { run } from '../../../infra/process/child.ts';
import { envoyGateway } from '../../../infra/tools/gateway.ts';
import { embeddedPassword } from '../../../store/login.ts';
import { eventually, scratchDir } from '../basics.ts';
import { startApiServer } from '../kubernetes.ts';
import { startStore } from '../store.ts';
import { toolbox } from '../tools.ts';
import { nodeAddress, startNode } from './pods.ts';

export const system = 'envoy-gateway-system';

/** `more` goes into Envoy Gateway's own config. */
export async function startCluster(more = {}) {
  execFileSync('ip', ['link', 'set', 'lo', 'up']);
  const [api, program, dir] = [await startApiServer(), await toolbox.ensure(envoyGateway), scratchDir()];
  const node = await startNode(api);
  symlinkSync(join(api.binDir, 'kubectl'), join(dir, 'kubectl'));
  const env = { ...process.env, KUBECONFIG: api.kubeconfig, KUBECACHEDIR: dir, PATH: `${dir}:${process.env.PATH}` };
  /** Runs a command as the user would paste it. */
  const shell = async (command: string, { cwd = dir, input = '' } = {}) =>
    (await run('sh', ['-ec', command], { env, cwd, input, timeoutMs: 300_000 })).stdout;
  const apply = (...items: object[]) =>
    shell('kubectl apply -f -', { input: JSON.stringify({ apiVersion: 'v1', kind: 'List', items }) });

  const crds = join(dirname(program), 'charts/gateway-helm/charts/crds/crds');
  await shell(`kubectl create -R -f ${crds} && kubectl wait --for condition=established --timeout 120s crd --all`);
  await shell(`kubectl create namespace ${system} && kubectl create namespace shop`);
  await run(program, ['certgen', '--disable-topology-injector'], { env });
  const settings = {
    apiVersion: 'gateway.envoyproxy.io/v1alpha1',
    kind: 'EnvoyGateway',
    gateway: { controllerName: 'gateway.envoyproxy.io/gatewayclass-controller' },
    provider: {
      type: 'Kubernetes',
      kubernetes: { leaderElection: { disable: true }, proxyTopologyInjector: { disabled: true } },
    },
    extensionApis: { enableEnvoyPatchPolicy: true },
    ...more,
  };
  writeFileSync(join(dir, 'envoy-gateway.yaml'), JSON.stringify(settings));
  const controller = await node.startWithSecret(
    ['envoy-gateway', 'server', '--config-path', join(dir, 'envoy-gateway.yaml')],
    { name: 'envoy-gateway', namespace: system, mountPath: '/certs' },
    { KUBECONFIG: api.kubeconfig },
  );

  const store = await startStore({ store: { listen: `${nodeAddress}:8123` } });
  const passwords = Object.fromEntries(
    ['admin', 'edge', 'reader'].map((user) => [
      `FIRSTFLIGHT_${user.toUpperCase()}_PASSWORD`,
      embeddedPassword(store.config, user).reveal(),
    ]),
  );
  const logins = {
    url: `http://${nodeAddress}:8123`,
    user: 'admin',
    password_env: 'FIRSTFLIGHT_ADMIN_PASSWORD',
    ingest: { user: 'edge', password_env: 'FIRSTFLIGHT_EDGE_PASSWORD' },
    reader: { user: 'reader', password_env: 'FIRSTFLIGHT_READER_PASSWORD' },
  };

  /** The Deployment or DaemonSet that Envoy Gateway keeps, once `fits` takes its pods' spec. `owner` is `-name=GATEWAY` or `class=CLASS`. */
  const workloadOf = (owner: string, fits = (spec) => spec) =>
    eventually(async () => {
      const selector = `labelSelector=gateway.envoyproxy.io/owning-gateway${owner}`;
      const lists = await Promise.all(
        ['deployments', 'daemonsets'].map((kind) => api.get(`/apis/apps/v1/namespaces/${system}/${kind}?${selector}`)),
      );
      const [found] = lists.flatMap(({ items }) => items);
      assert.ok(
        found && fits(found.spec.template.spec),
        `Envoy Gateway has not made the pods:\n${controller.log().slice(-3000)}`,
      );
      return found;
    }, 180_000);

  return {
    ...node,
    api,
    shell,
    apply,
    /** No controller makes pods here, so nothing would end a wait for them. */
    paste: (commands: string[], cwd: string) =>
      shell(commands.filter((one) => !/rollout status| exec /.test(one)).join('\n'), { cwd }),
    store,
    logins,
    passwords,
    workloadOf,
    controller,
    async stop() {
      await controller.stop();
      await Promise.all([store.stop(), api.stop()]);
    },
  };
}
