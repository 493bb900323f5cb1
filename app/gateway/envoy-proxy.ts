// The EnvoyProxy that stands in for the team's: a copy of theirs, with the module and the sidecar added to its pods.
import { parse } from 'yaml';
import { yamlText } from '../../infra/deploy/plan.ts';
import type { PodAdditions } from '../../infra/deploy/sidecar.ts';
import { InputError, messageOf } from '../../model/errors.ts';
import { envoyGatewayApi, nameOf, type ProxySpec, type ProxyWorkload } from '../../model/gateway.ts';
import { merged } from '../../model/merge.ts';
import { fieldsAt, fieldsOf, isMessage, listOf, mapMessages } from '../../proxy/config/fields.ts';
import { replacedAnnotation, type Target } from '../../proxy/config/gateway/target.ts';
import type { Message } from '../../proxy/config/model.ts';
import { proxySpecOf } from './input.ts';

/** Envoy Gateway removes the pods of a Gateway whose EnvoyProxy is missing. With this, deleting ours waits for the way out. */
export const finalizer = 'firstflight.invalid/in-use';

/** A Gateway's EnvoyProxy must be in its namespace. */
export function standInName({ isMerged, gateway, gatewayClass, classProxy }: Target): {
  name: string;
  namespace: string;
} {
  return {
    name: `firstflight-${(isMerged ? gatewayClass : gateway).metadata.name}`.slice(0, 253),
    namespace: (isMerged ? classProxy! : gateway).metadata.namespace,
  };
}

export function workloadOf({ provider }: ProxySpec): {
  kind: 'envoyDeployment' | 'envoyDaemonSet';
  workload: ProxyWorkload;
} {
  const kind = provider?.kubernetes?.envoyDaemonSet ? 'envoyDaemonSet' : 'envoyDeployment';
  return { kind, workload: provider?.kubernetes?.[kind] ?? {} };
}

/** The module is loaded by a static listener, so an Envoy that lacks it does not start. */
function bootstrapWith(loader: Message, { bootstrap }: ProxySpec, place: string): ProxySpec['bootstrap'] {
  if (!bootstrap || bootstrap.type === 'JSONPatch') {
    const addition = { op: 'add', path: '/static_resources/listeners/0', value: loader };
    return { type: 'JSONPatch', jsonPatches: [...(bootstrap?.jsonPatches ?? []), addition] };
  }
  try {
    const own = fieldsOf(parse(bootstrap.value ?? '', { version: '1.1' }));
    const resources = fieldsAt(own, 'static_resources');
    return {
      ...bootstrap,
      value: yamlText({
        ...own,
        static_resources: { ...resources, listeners: [loader, ...listOf(resources.listeners)] },
      }),
    };
  } catch (error) {
    throw new InputError(`${place}: its bootstrap cannot be read: ${messageOf(error).split('\n')[0]}`);
  }
}

function workloadWith(
  { annotations, volumes, volumeMounts, initContainers }: PodAdditions,
  spec: ProxySpec,
  place: string,
): ProxyWorkload {
  const { kind, workload } = workloadOf(spec);
  const { pod, container, patch } = workload;
  const patched =
    (patch?.value as { spec?: { template?: { spec?: Message } } } | undefined)?.spec?.template?.spec ?? {};
  // A DaemonSet has no field for them.
  const viaPatch = kind === 'envoyDaemonSet';
  const replaced = ['volumes', 'containers', ...(viaPatch ? [] : ['initContainers'])].find(
    (list) => patch?.type === 'JSONMerge' && list in patched,
  );
  if (replaced)
    throw new InputError(
      `${place}: its JSONMerge patch replaces the pod's ${replaced}, firstflight's included`,
      'Make it a StrategicMerge.',
    );
  const inits = {
    initContainers: [...listOf(viaPatch ? patched.initContainers : workload.initContainers), ...initContainers],
  };
  return merged(workload, {
    pod: { annotations, volumes: [...(pod?.volumes ?? []), ...volumes] },
    container: { volumeMounts: [...(container?.volumeMounts ?? []), ...volumeMounts] },
    ...(viaPatch ? { patch: { value: { spec: { template: { spec: inits } } } } } : inits),
  }) as ProxyWorkload;
}

/** The spec as it reads in another namespace. A reference without one means the EnvoyProxy's own. */
function movedFrom(namespace: string, spec: ProxySpec, place: string): ProxySpec {
  if (spec.backendTLS?.clientCertificateRef) {
    throw new InputError(
      `${place}: its backendTLS.clientCertificateRef works only in ${namespace}, and a Gateway's own EnvoyProxy must be in the Gateway's namespace`,
      'Give the Gateway an EnvoyProxy and that Secret of its own first.',
    );
  }
  const qualified = (ref: unknown): unknown => (isMessage(ref) ? { namespace, ...ref } : ref);
  return mapMessages(spec, (message) => ({
    ...message,
    ...(Array.isArray(message.backendRefs) && { backendRefs: message.backendRefs.map(qualified) }),
    ...(isMessage(message.backendRef) && { backendRef: qualified(message.backendRef) }),
  })) as ProxySpec;
}

export function standInProxy(file: string, target: Target, loader: Message, additions: PodAdditions): Message {
  const { isMerged, classProxy, gatewayProxy } = target;
  const [own, source] = [standInName(target), gatewayProxy ?? classProxy];
  const place = `${file}: EnvoyProxy ${source && nameOf(source)}`;
  const isMoved = source !== undefined && source.metadata.namespace !== own.namespace;
  const spec = isMoved ? movedFrom(source.metadata.namespace, proxySpecOf(target), place) : proxySpecOf(target);
  const replaced = isMerged ? classProxy : gatewayProxy;
  return {
    apiVersion: `${envoyGatewayApi}/v1alpha1`,
    kind: 'EnvoyProxy',
    metadata: {
      ...own,
      labels: { 'app.kubernetes.io/part-of': 'firstflight' },
      annotations: { [replacedAnnotation]: replaced ? nameOf(replaced) : '' },
      finalizers: [finalizer],
    },
    spec: merged(spec, {
      // Without one of the team's, the pods have the defaults in Envoy Gateway's own config, and must keep them.
      ...(!source && { mergeType: 'StrategicMerge' }),
      bootstrap: bootstrapWith(loader, spec, place),
      provider: { type: 'Kubernetes', kubernetes: { [workloadOf(spec).kind]: workloadWith(additions, spec, place) } },
    }),
  };
}
