// What firstflight adds to the pods of a team's Envoy. None of it can keep a running Envoy from serving.
import { basename, dirname } from 'node:path/posix';
import { shellWord } from '../shell.ts';
import { expected, mountsOf } from './kubernetes.ts';
import { type ContainerWorkload, inContainer } from './plan.ts';

/** The shared folder lies one level down in its volume, which itself is open to every user. */
export const podSharedDir = '/firstflight/shared';

/** What Envoy needs in the shared folder before it starts. */
export interface FirstContent {
  readonly folders: readonly string[];
  readonly module: string;
  /** By path. */
  readonly files: Readonly<Record<string, string>>;
}

export interface PodAdditions {
  readonly annotations: Record<string, string>;
  readonly volumes: Record<string, unknown>[];
  readonly initContainers: Record<string, unknown>[];
  /** For Envoy's own container. */
  readonly volumeMounts: Record<string, unknown>[];
}

const configAnnotation = 'firstflight/config';

/** It runs again if the pod's sandbox is made anew, and then keeps what the sidecar has written. */
function firstScript({ folders, module, files }: FirstContent): string {
  return [
    'umask 077',
    `mkdir -p ${folders.map(shellWord).join(' ')}`,
    `cp "$FIRSTFLIGHT_MODULE" ${shellWord(module)}`,
    ...Object.entries(files).map(
      ([path, text]) => `[ -e ${shellWord(path)} ] || echo ${shellWord(text)} > ${shellWord(path)}`,
    ),
  ].join('\n');
}

/** Kubernetes takes a pod out of service while a sidecar's container is down, so that container outlives `up`. */
const restartScript = `trap 'ending=1; kill $child' TERM
until [ "$ending" ]; do
  "$@" & child=$!
  wait $child
  [ "$ending" ] || sleep 5
done
wait $child`;

/** `user` is Envoy's, so that the shared folder need be open to nobody else. */
export function podAdditions(
  edge: ContainerWorkload,
  content: FirstContent,
  user: { runAsUser: number; runAsGroup: number },
): PodAdditions {
  const shared = { name: 'firstflight-shared', mountPath: dirname(podSharedDir) };
  // A Secret that is missing costs its arm the clients, or the pod its records, and never keeps the pod from starting.
  const secrets = mountsOf(edge.files).map(({ volume, mountPath }) => ({
    volume: { name: `firstflight-${volume.name}`, secret: { ...volume.secret, defaultMode: 0o444, optional: true } },
    mountPath,
  }));
  // The config is part of the pod, so it changes only together with Envoy's bootstrap.
  const config = {
    path: basename(inContainer.config),
    fieldRef: { fieldPath: `metadata.annotations['${configAnnotation}']` },
  };
  const own = [
    {
      volume: { name: 'firstflight-config', downwardAPI: { items: [config] } },
      mountPath: dirname(inContainer.config),
    },
    { volume: { name: 'firstflight-data', emptyDir: {} }, mountPath: inContainer.volume },
    ...secrets,
  ];
  const securityContext = {
    ...user,
    runAsNonRoot: user.runAsUser !== 0,
    allowPrivilegeEscalation: false,
    capabilities: { drop: ['ALL'] },
    seccompProfile: { type: 'RuntimeDefault' },
  };
  const common = { image: edge.image, securityContext };
  return {
    annotations: { [configAnnotation]: edge.config },
    volumes: [{ name: shared.name, emptyDir: {} }, ...own.map(({ volume }) => volume)],
    volumeMounts: [shared],
    initContainers: [
      {
        name: 'firstflight-module',
        ...common,
        command: ['sh', '-ec', firstScript(content)],
        resources: { requests: { cpu: '10m', memory: '16Mi' } },
        volumeMounts: [shared],
      },
      {
        name: 'firstflight',
        ...common,
        // Kubernetes stops such a container only after Envoy, so it delivers the last records.
        restartPolicy: 'Always',
        command: ['tini', '--', 'sh', '-c', restartScript, 'sh', 'firstflight'],
        args: edge.args,
        env: edge.variables.map((name) => ({
          name,
          valueFrom: { secretKeyRef: { name: expected.secret, key: name, optional: true } },
        })),
        // No memory limit: reaching one would end the whole container.
        resources: { requests: { cpu: '100m', memory: '256Mi' } },
        volumeMounts: [shared, ...own.map(({ volume, mountPath }) => ({ name: volume.name, mountPath }))],
      },
    ],
  };
}
