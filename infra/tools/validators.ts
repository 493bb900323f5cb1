// What the tests check `render`'s files with. None needs a container engine or a cluster.
import { run } from '../process/child.ts';
import { cachedTool } from './cached.ts';
import { debianTool, pip } from './debian.ts';
import { installTimeoutMs } from './toolbox.ts';

export const dockerCompose = debianTool('docker-compose', ['docker-compose']);
export const systemdAnalyze = debianTool('systemd-analyze', ['systemd']);

const validatorVersion = '1.37.0';

/** Carries Kubernetes' own schemas. Run it with its grandparent folder as PYTHONPATH. */
export const kubernetesValidate = cachedTool({
  name: 'kubernetes-validate',
  setting: 'FIRSTFLIGHT_KUBERNETES_VALIDATE',
  file: 'bin/kubernetes-validate',
  key: () => validatorVersion,
  obstacle: async (toolbox) => ((await toolbox.find(pip)) ? undefined : pip.obstacle(toolbox)),
  async make(dir, toolbox) {
    const args = ['install', '-q', '--target', dir, `kubernetes-validate==${validatorVersion}`];
    await run(await toolbox.ensure(pip), args, { env: toolbox.env, timeoutMs: installTimeoutMs });
  },
});

const apiServerPackages = ['kubernetes-server=1.34.3', 'kubernetes-client=1.34.3', 'etcd=3.4.16'];

/** Kubernetes' API server, with `etcd` and `kubectl` beside it. Only long tests need them. */
export const kubeApiServer = cachedTool({
  name: 'kube-apiserver',
  setting: 'FIRSTFLIGHT_KUBE_APISERVER',
  file: 'env/bin/kube-apiserver',
  key: () => apiServerPackages.map((name) => name.split('=')[1]).join('-'),
  obstacle: async (toolbox) => (toolbox.which('micromamba') ? undefined : 'It is installed with micromamba.'),
  async make(dir, toolbox) {
    const args = ['create', '-y', '-q', '-p', `${dir}/env`, '-c', 'conda-forge', ...apiServerPackages];
    await run('micromamba', args, { env: toolbox.env, timeoutMs: installTimeoutMs });
  },
});

export const validators = [dockerCompose, systemdAnalyze, kubernetesValidate];
