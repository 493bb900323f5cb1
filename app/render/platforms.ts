import { existsSync, realpathSync, statSync } from 'node:fs';
import { isIPv6 } from 'node:net';
import { basename, dirname, extname, join } from 'node:path';
import type { Bundle } from '../../certs/read.ts';
import { composeFiles } from '../../infra/deploy/compose.ts';
import { controllerFiles, webServiceHost } from '../../infra/deploy/controllers.ts';
import { kubernetesFiles, mountRoots } from '../../infra/deploy/kubernetes.ts';
import { type Files, hosts, type ContainerPlan, ports, type ContainerWorkload } from '../../infra/deploy/plan.ts';
import { podSharedDir } from '../../infra/deploy/sidecar.ts';
import { ownEdgeOf } from '../../model/config/edge.ts';
import { dnsLabel, planFor, type Platform, type Request, webTokenVariable } from './workloads.ts';

export interface Deployment {
  readonly plan: ContainerPlan;
  readonly files: Files;
}

export const collectorSecret = 'firstflight-collector-tls';
export const certificateSecret = (name: string): string => `firstflight-certificate-${dnsLabel(name)}`;

/** Where `certs issue` is told to put the collector's certificate. */
export const collectorTlsDir = (dataDir: string): string => join(dataDir, 'collector-tls');

/** The Compose deployment. Host files are mounted at their own paths, so a renewal on the host reaches the edge. */
export function forCompose(request: Request, bundles: ReadonlyMap<string, Bundle>): Deployment {
  const { config } = request;
  const tls = (file: string): string => join(collectorTlsDir(config.data_dir), 'ecdsa-p256', file);
  const plan = planFor(request, {
    hostFor: () => 'host.docker.internal',
    armsHost: hosts.edge,
    hasIpv6: isIPv6(ownEdgeOf(config.edge).listen.host),
    collectorTls: { chain: tls('fullchain.pem'), key: tls('privkey.pem'), root: tls('root.pem') },
    place: (_, path) => path,
  });
  const mountsOf = ({ files }: ContainerWorkload): { source: string; target: string }[] => {
    const paths = files.flatMap(({ key, onHost }) => {
      if (!/^(certificates|networks)\./.test(key) || !existsSync(onHost)) return [onHost];
      // Mount folders, not files: a bind-mounted file does not follow a replacement, and certbot's symlinks point into
      // another folder.
      const bundle = key.endsWith('.chain')
        ? bundles.get(key.slice('certificates.'.length, -'.chain'.length))
        : undefined;
      const all = [onHost, ...(bundle ? [bundle.chainFile, bundle.keyFile] : [])].flatMap((path) => [
        path,
        realpathSync(path),
      ]);
      return all.map((path) => (statSync(path).isDirectory() ? path : dirname(path)));
    });
    return [...new Set(paths)].map((path) => ({ source: path, target: path }));
  };
  const { uid, gid } = statSync([...bundles.values()][0]!.keyFile);
  const web = config.web.listen ?? { host: '127.0.0.1', port: ports.web };
  return {
    plan,
    files: composeFiles(plan, { edge: ownEdgeOf(config.edge).listen, web, user: `${uid}:${gid}`, mountsOf }),
  };
}

const inSecret = (name: string, file: string): string => `${mountRoots.tls}/${name}/${file}`;

/** A mounted Secret in cert-manager's layout. */
export const mountedPair = (secret: string): { chain: string; key: string } => ({
  chain: inSecret(secret, 'tls.crt'),
  key: inSecret(secret, 'tls.key'),
});

export function kubernetesPlatform({ config, namespace }: Request): Platform {
  const names = Object.keys(config.certificates);
  return {
    hostFor: (what) => what,
    armsHost: `${hosts.edge}-arms`,
    webHosts: [webServiceHost(namespace)],
    certificates: Object.fromEntries(names.map((name) => [name, mountedPair(certificateSecret(name))])),
    collectorTls: { ...mountedPair(collectorSecret), root: inSecret(collectorSecret, 'ca.crt') },
    place(key, path) {
      if ([mountRoots.tls, podSharedDir].some((root) => join(path, '/').startsWith(`${root}/`))) return path;
      // GeoLite2's files do not fit into a Secret or a ConfigMap.
      if (key.startsWith('networks.')) return `${mountRoots.networks}/${basename(path)}`;
      return `${mountRoots.files}/${key}${extname(path)}`;
    },
  };
}

export function forKubernetes(request: Request): Deployment {
  const { config, namespace } = request;
  const plan = planFor(request, kubernetesPlatform(request));
  const files = {
    ...kubernetesFiles({ ...plan, proxyProtocol: config.edge.proxy_protocol }),
    ...controllerFiles({ namespace, tokenKey: webTokenVariable(config) }),
  };
  return { plan, files };
}
