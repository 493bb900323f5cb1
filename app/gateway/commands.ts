// The `kubectl` commands that bring the experiment to a Gateway, and take it away again.
import { shellWord } from '../../infra/shell.ts';
import type { Config } from '../../model/config/index.ts';
import { envoyGatewayApi, podNamespaceOf } from '../../model/gateway.ts';
import { policyName } from '../../proxy/config/gateway/patch.ts';
import type { Target } from '../../proxy/config/gateway/target.ts';
import { standInName, workloadOf } from './envoy-proxy.ts';
import { proxySpecOf } from './input.ts';

export const kubectlIn = (namespace: string): string => `kubectl --namespace ${namespace}`;

const mergePatch = (patch: object): string => `--type merge --patch ${shellWord(JSON.stringify(patch))}`;

/** Has the Gateway, or the class of merged ones, take its pods' settings from this EnvoyProxy, or from none. */
function pointCommand(
  { isMerged, gateway, gatewayClass }: Target,
  proxy: { name: string; namespace: string } | undefined,
): string {
  const ref = proxy && { group: envoyGatewayApi, kind: 'EnvoyProxy', name: proxy.name };
  if (isMerged)
    return `kubectl patch gatewayclass ${gatewayClass.metadata.name} ${mergePatch({ spec: { parametersRef: { ...ref, namespace: proxy!.namespace } } })}`;
  const { name, namespace } = gateway.metadata;
  return `${kubectlIn(namespace)} patch gateway ${name} ${mergePatch({ spec: { infrastructure: { parametersRef: ref ?? null } } })}`;
}

/** Envoy Gateway watches each kind of resource by itself, and must have seen one change before the next. */
export const pause = 'sleep 5';

export const useStandInCommand = (target: Target): string => pointCommand(target, standInName(target));

export function awaitPodsCommand(config: Config, target: Target): string {
  const { isMerged, gateway, gatewayClass } = target;
  const owner = `${envoyGatewayApi}/owning-gateway`;
  const labels = isMerged
    ? `${owner}class=${gatewayClass.metadata.name}`
    : `${owner}-namespace=${gateway.metadata.namespace},${owner}-name=${gateway.metadata.name}`;
  const kind = workloadOf(proxySpecOf(target)).kind === 'envoyDaemonSet' ? 'daemonset' : 'deployment';
  return `${kubectlIn(podNamespaceOf(config))} rollout status ${kind} --selector ${labels}`;
}

/** It needs neither the store nor a sidecar: without the patch, the Gateway's own chains serve everyone. */
export const removePatchCommand = ({ gateway }: Target): string =>
  `${kubectlIn(gateway.metadata.namespace)} delete envoypatchpolicy ${policyName} --ignore-not-found`;

/** The way in, backwards. The store stays, with what it has recorded. */
export function wayOutCommands(config: Config, target: Target): string[] {
  const { name, namespace } = standInName(target);
  return [
    removePatchCommand(target),
    pointCommand(target, (target.isMerged ? target.classProxy : target.gatewayProxy)?.metadata),
    pause,
    awaitPodsCommand(config, target),
    `${kubectlIn(namespace)} get envoyproxy ${name} --ignore-not-found -o name | xargs -r ${kubectlIn(namespace)} patch ${mergePatch({ metadata: { finalizers: null } })}`,
    `${kubectlIn(namespace)} delete envoyproxy ${name} --ignore-not-found`,
  ];
}
