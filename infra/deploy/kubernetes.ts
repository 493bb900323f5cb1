import { createHash } from 'node:crypto';
import { basename, dirname } from 'node:path/posix';
import {
  type Files,
  hosts,
  images,
  inContainer,
  type ContainerPlan,
  ports,
  type UserFile,
  type ContainerWorkload,
  yamlText,
} from './plan.ts';

export interface KubernetesPlan extends ContainerPlan {
  /** The edge expects a PROXY header on each connection. */
  readonly proxyProtocol: boolean;
}

export interface Mount {
  readonly volume: { name: string; secret?: object } & Record<string, unknown>;
  readonly mountPath: string;
  readonly subPath?: string;
}

/** The names of the Secrets and the volume claim that the team creates. No manifest holds their content. */
export const expected = { secret: 'firstflight', files: 'firstflight-files', networks: 'firstflight-networks' };

/** The folders below which a workload's config names its files. */
export const mountRoots = {
  tls: '/etc/firstflight/tls',
  files: '/etc/firstflight/files',
  networks: '/etc/firstflight/networks',
};

const labelsOf = (name: string): Record<string, string> => ({
  'app.kubernetes.io/name': name,
  'app.kubernetes.io/part-of': 'firstflight',
});

function resource(apiVersion: string, kind: string, name: string, body: object, annotations?: object): object {
  return { apiVersion, kind, metadata: { name, labels: labelsOf(name), annotations }, ...body };
}

function service(name: string, selects: string, numbers: readonly number[]): object {
  const list = numbers.map((port) => ({ name: `tcp-${port}`, port }));
  return resource('v1', 'Service', name, { spec: { selector: labelsOf(selects), ports: list } });
}

const fromSecret = (name: string): object => ({
  name,
  valueFrom: { secretKeyRef: { name: expected.secret, key: name } },
});

interface SetSpec {
  readonly name: string;
  readonly replicas: number;
  readonly uid: number;
  readonly stopSeconds: number;
  readonly config: Record<string, string>;
  readonly container: object;
  readonly mounts: readonly Mount[];
  readonly data: { mountPath: string; storage: string };
}

/** A ConfigMap and a StatefulSet, whose volume lets a pod's unsent records and its last split outlive the pod. */
function statefulSet({ name, replicas, uid, stopSeconds, config, container, mounts, data }: SetSpec): object[] {
  const volumeMounts = [
    { name: 'data', mountPath: data.mountPath },
    ...mounts.map(({ volume, ...where }) => ({ name: volume.name, ...where })),
  ];
  const securityContext = { allowPrivilegeEscalation: false, capabilities: { drop: ['ALL'] } };
  const template = {
    metadata: {
      labels: labelsOf(name),
      // A changed config restarts the pods.
      annotations: {
        'checksum/config': createHash('sha256').update(JSON.stringify(config)).digest('hex').slice(0, 16),
      },
    },
    spec: {
      automountServiceAccountToken: false,
      // The services would otherwise set FIRSTFLIGHT_* variables.
      enableServiceLinks: false,
      terminationGracePeriodSeconds: stopSeconds,
      securityContext: {
        runAsNonRoot: true,
        runAsUser: uid,
        runAsGroup: uid,
        fsGroup: uid,
        fsGroupChangePolicy: 'OnRootMismatch',
        seccompProfile: { type: 'RuntimeDefault' },
      },
      topologySpreadConstraints:
        replicas > 1
          ? [
              {
                maxSkew: 1,
                topologyKey: 'kubernetes.io/hostname',
                whenUnsatisfiable: 'ScheduleAnyway',
                labelSelector: { matchLabels: labelsOf(name) },
              },
            ]
          : undefined,
      containers: [{ name: 'main', ...container, securityContext, volumeMounts }],
      volumes: mounts.map(({ volume }) => volume),
    },
  };
  const claim = {
    metadata: { name: 'data' },
    spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: data.storage } } },
  };
  return [
    resource('v1', 'ConfigMap', name, { data: config }),
    resource('apps/v1', 'StatefulSet', name, {
      spec: {
        serviceName: name,
        replicas,
        selector: { matchLabels: labelsOf(name) },
        template,
        volumeClaimTemplates: [claim],
      },
    }),
  ];
}

/**
 * The mounts for a workload's files. They are whole folders, since a `subPath` mount does not follow a renewed Secret.
 */
export function mountsOf(files: readonly UserFile[]): Mount[] {
  const below = (root: string): string[] =>
    files.map((file) => file.inContainer).filter((path) => path.startsWith(`${root}/`));
  const secrets = [...new Set(below(mountRoots.tls).map((path) => dirname(path)))].map((mountPath, index) => {
    // A probe gets the collector's root, and not its key.
    const rootOnly = below(mountPath).every((path) => basename(path) === 'ca.crt');
    const items = rootOnly ? [{ key: 'ca.crt', path: 'ca.crt' }] : undefined;
    return {
      volume: { name: `tls-${index}`, secret: { secretName: basename(mountPath), defaultMode: 0o440, items } },
      mountPath,
    };
  });
  const items = below(mountRoots.files).map((path) => ({ key: basename(path), path: basename(path) }));
  return [
    ...secrets,
    ...(items.length > 0
      ? [
          {
            volume: { name: 'files', secret: { secretName: expected.files, defaultMode: 0o440, items } },
            mountPath: mountRoots.files,
          },
        ]
      : []),
    ...(below(mountRoots.networks).length > 0
      ? [
          {
            volume: { name: 'networks', persistentVolumeClaim: { claimName: expected.networks, readOnly: true } },
            mountPath: mountRoots.networks,
          },
        ]
      : []),
  ];
}

/** How long a load balancer may keep sending to a terminating pod. AWS's takes 30 s to deregister one. */
const balancerLagSeconds = 45;

const sized = (cpu: string, memory: string, limit: string): object => ({
  resources: { requests: { cpu, memory }, limits: { memory: limit } },
});

function containerOf({ role }: ContainerWorkload, plan: KubernetesPlan): object {
  switch (role) {
    case 'edge':
      return {
        resources: { requests: { cpu: '1', memory: '1Gi' } },
        // A probe port, so that these connections are not recorded as visitors.
        readinessProbe: { tcpSocket: { port: plan.armPorts[0] }, periodSeconds: 10 },
        lifecycle: { preStop: { exec: { command: ['sleep', String(balancerLagSeconds)] } } },
      };
    case 'collector':
      return { ...sized('100m', '256Mi', '1536Mi'), readinessProbe: { tcpSocket: { port: ports.collector } } };
    case 'web':
      return { ...sized('250m', '512Mi', '2Gi'), readinessProbe: { httpGet: { path: '/livez', port: ports.web } } };
    case 'probe':
      // No CPU limit: throttling would show as a slow handshake.
      return sized('1', '1Gi', '3Gi');
  }
}

/** The edge's LoadBalancer Service. The split needs each visitor's address, from the packets or from a PROXY header. */
function balancer(name: string, { proxyProtocol }: KubernetesPlan): object {
  const aws = 'service.beta.kubernetes.io/aws-load-balancer';
  // Other clouds ignore these. Without them, AWS's balancer is internal and sends no header.
  const annotations = {
    [`${aws}-scheme`]: 'internet-facing',
    ...(proxyProtocol && { [`${aws}-proxy-protocol`]: '*' }),
  };
  const spec = {
    type: 'LoadBalancer',
    // `Cluster` replaces the packets' address. `Local` has a health check port, which cannot read a PROXY header.
    externalTrafficPolicy: proxyProtocol ? 'Cluster' : 'Local',
    selector: labelsOf(name),
    ports: [{ name: 'https', port: 443, targetPort: ports.edge }],
  };
  return resource('v1', 'Service', name, { spec }, annotations);
}

function companionResources({ role, name }: ContainerWorkload, plan: KubernetesPlan): object[] {
  if (role === 'probe') return [];
  if (role !== 'edge') return [service(name, name, [ports[role]])];
  return [
    balancer(name, plan),
    service(`${name}-arms`, name, plan.armPorts),
    resource('policy/v1', 'PodDisruptionBudget', name, {
      spec: { maxUnavailable: 1, selector: { matchLabels: labelsOf(name) } },
    }),
  ];
}

export function resourcesOf(workload: ContainerWorkload, plan: KubernetesPlan): object[] {
  const { name, role, image, args, variables } = workload;
  const set = statefulSet({
    name,
    replicas: role === 'edge' ? 2 : 1,
    uid: inContainer.uid,
    stopSeconds: plan.stopSeconds + (role === 'edge' ? balancerLagSeconds : 0),
    config: { [basename(inContainer.config)]: workload.config },
    container: { image, args, env: variables.map(fromSecret), ...containerOf(workload, plan) },
    mounts: [
      { volume: { name: 'config', configMap: { name } }, mountPath: dirname(inContainer.config) },
      ...mountsOf(workload.files),
      ...(role === 'probe'
        ? [{ volume: { name: 'shm', emptyDir: { medium: 'Memory', sizeLimit: '1Gi' } }, mountPath: '/dev/shm' }]
        : []),
    ],
    data: { mountPath: inContainer.volume, storage: role === 'edge' || role === 'collector' ? '5Gi' : '1Gi' },
  });
  return [...set, ...companionResources(workload, plan)];
}

export function clickhouseResources({ usersXml, variables }: NonNullable<ContainerPlan['clickhouse']>): object[] {
  const [name, file] = [hosts.clickhouse, basename(inContainer.usersFile)];
  const set = statefulSet({
    name,
    replicas: 1,
    uid: inContainer.clickhouseUid,
    stopSeconds: 60,
    config: { [file]: usersXml },
    container: {
      image: images.clickhouse,
      env: variables.map(fromSecret),
      ...sized('1', '4Gi', '8Gi'),
      readinessProbe: { httpGet: { path: '/ping', port: ports.clickhouse } },
    },
    // The image's entry point writes a file of its own into that folder.
    mounts: [{ volume: { name: 'config', configMap: { name } }, mountPath: inContainer.usersFile, subPath: file }],
    data: { mountPath: inContainer.clickhouseVolume, storage: '100Gi' },
  });
  return [...set, service(name, name, [ports.clickhouse])];
}

/** Each region's probe is a file of its own, to be applied to a cluster in that region. */
export function kubernetesFiles(plan: KubernetesPlan): Files {
  const files: Files = plan.clickhouse
    ? { 'kubernetes/clickhouse.yaml': yamlText(...clickhouseResources(plan.clickhouse)) }
    : {};
  for (const workload of plan.workloads) {
    const path =
      workload.role === 'probe' ? `probes/${workload.name.replace(/^firstflight-probe-/, '')}` : workload.role;
    files[`kubernetes/${path}.yaml`] = yamlText(...resourcesOf(workload, plan));
  }
  return files;
}
