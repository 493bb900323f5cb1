// What `attach` tells a team with Envoy Gateway: the steps in their order, and what it needs and cannot see.
import { expected, mountRoots } from '../../infra/deploy/kubernetes.ts';
import { type ContainerPlan, hosts, ports } from '../../infra/deploy/plan.ts';
import type { Config } from '../../model/config/index.ts';
import { podNamespaceOf } from '../../model/gateway.ts';
import { controlArm } from '../../model/record.ts';
import type { Target } from '../../proxy/config/gateway/target.ts';
import { filesBelow, secretCommand, variablesOf } from '../render/guide.ts';
import { webTokenVariable } from '../render/workloads.ts';
import { awaitPodsCommand, kubectlIn, pause, removePatchCommand, useStandInCommand } from './commands.ts';
import { workloadOf } from './envoy-proxy.ts';
import { proxySpecOf } from './input.ts';

export const fileNames = {
  store: '1-store.yaml',
  pods: '2-pods.yaml',
  patch: '3-patch.yaml',
  wayOut: 'way-out.sh',
  secrets: 'secrets.env',
  forwarded: 'port-forward.yaml',
};

export interface Guide {
  /** What must hold in the cluster, and is not in the resources. */
  readonly needs: readonly string[];
  readonly warnings: readonly string[];
  /** The commands are to be run in the output's folder. */
  readonly steps: readonly { readonly title: string; readonly commands: readonly string[] }[];
  /** Puts everyone on control, also while the store is down. */
  readonly all_control: string;
  readonly way_out: string;
}

function needsOf(config: Config, plan: ContainerPlan): string[] {
  const namespace = podNamespaceOf(config);
  const { arms } = config.experiment;
  const added = Object.values(arms).flatMap(({ certificates }) =>
    certificates.filter((name) => !arms[controlArm]!.certificates.includes(name)),
  );
  const networks = filesBelow(plan, mountRoots.networks).map(([name]) => name);
  return [
    'Envoy Gateway is 1.9 or later, with extensionApis.enableEnvoyPatchPolicy: true in its config. Kubernetes is 1.29 or later.',
    `Its runtime flag XDSNameSchemeV2 is ${config.edge.xds_name_scheme_v2 ? 'on' : 'off'}, and it runs Envoy in ${namespace}. If not, set edge.xds_name_scheme_v2 or edge.namespace.`,
    "Envoy sees clients' own addresses, from the packets or from the PROXY protocol. X-Forwarded-For comes too late for the handshake.",
    ...[...new Set(added)].map((name) => {
      const { secret, algorithm } = config.certificates[name]!;
      return `The Secret ${secret} has an ${algorithm} certificate for the same names as control's. cert-manager may own it. Keep it out of certificateRefs, or everyone gets it.`;
    }),
    ...(plan.clickhouse ? [] : ['Your ClickHouse has the users of clickhouse/users.sql.']),
    ...(networks.length > 0
      ? [`The PersistentVolumeClaim ${expected.networks} in ${namespace} holds ${networks.join(', ')}.`]
      : []),
  ];
}

function warningsOf(target: Target, image: string): string[] {
  const spec = proxySpecOf(target);
  return [
    `Step 2 changes the parametersRef of your ${target.isMerged ? 'GatewayClass' : 'Gateway'}. Make that change in your own manifest too. If it is undone while the patch stays, no new pod becomes ready until you delete the patch.`,
    !image.includes('/') && `The image ${image} names no registry. Give one with --image, unless your nodes have it.`,
    spec.provider?.kubernetes?.envoyService?.externalTrafficPolicy === 'Cluster' &&
      "The EnvoyProxy has externalTrafficPolicy: Cluster, which hides clients' addresses. Without the PROXY protocol, a raise is refused.",
    workloadOf(spec).workload.strategy?.type === 'Recreate' &&
      'The EnvoyProxy has the strategy Recreate, so step 2 stops all pods at once, as any change to them does. Use RollingUpdate.',
    (target.gatewayProxy ?? target.classProxy) !== undefined &&
      `${fileNames.pods} is a copy of your EnvoyProxy. After a change to yours, save the resources anew and attach again.`,
  ].filter((warning) => warning !== false);
}

export function guideOf(config: Config, target: Target, plan: ContainerPlan): Guide {
  const kubectl = kubectlIn(podNamespaceOf(config));
  const { image } = plan.workloads[0]!;
  const files = filesBelow(plan, mountRoots.files);
  const firstflight = `${kubectl} exec ${hosts.web}-0 -- firstflight`;
  const generated = [...(plan.clickhouse?.variables ?? []), webTokenVariable(config)];
  const supplied = variablesOf(plan).filter((name) => !generated.includes(name));
  const toAdd = supplied.length > 0 ? ` After the third line, add ${supplied.join(', ')} to ${fileNames.secrets}.` : '';
  return {
    needs: needsOf(config, plan),
    warnings: warningsOf(target, image),
    steps: [
      {
        title: `The image, where the cluster can pull it, and the passwords.${toAdd}`,
        commands: [
          `docker build -t ${image} docker`,
          `docker push ${image}`,
          `[ -e ${fileNames.secrets} ] || (umask 077; for name in ${generated.join(' ')}; do echo "$name=$(openssl rand -hex 32)"; done > ${fileNames.secrets})`,
          `${kubectl} create secret generic ${expected.secret} --from-env-file=${fileNames.secrets}`,
          ...(files.length > 0 ? [secretCommand(kubectl, expected.files, files)] : []),
        ],
      },
      { title: 'The store and the web app.', commands: [`kubectl apply -f ${fileNames.store}`] },
      {
        title: 'The pods: they restart one by one with the module and the sidecar, and serve as before.',
        // A Gateway that names an EnvoyProxy which is not there loses its pods.
        commands: [
          `kubectl apply -f ${fileNames.pods} && ${pause} &&\n  ${useStandInCommand(target)}`,
          pause,
          awaitPodsCommand(config, target),
        ],
      },
      {
        title: 'The patch. Envoy drains the listener once, and then records each handshake.',
        commands: [`kubectl apply -f ${fileNames.patch}`, `${firstflight} status`],
      },
    ],
    all_control: removePatchCommand(target),
    way_out: `sh ${fileNames.wayOut}`,
  };
}

export function guideText(config: Config, { needs, warnings, steps, all_control, way_out }: Guide): string {
  const { hostname, store } = config;
  const kubectl = kubectlIn(podNamespaceOf(config));
  const fromHere = [
    `${kubectl} port-forward ${hosts.clickhouse}-0 ${ports.clickhouse} &`,
    `set -a; . ./${fileNames.secrets}; set +a`,
    `firstflight verdict --config ${fileNames.forwarded}`,
  ];
  const block = (commands: readonly string[]): string => `\`\`\`sh\n${commands.join('\n')}\n\`\`\``;
  return `# firstflight for ${hostname}, on Envoy Gateway

Written by \`firstflight attach\`, which replaces these files when it runs again. ${fileNames.pods} has all that your
EnvoyProxy has, and the others hold no secret. \`docker/source/docs/gateway.md\` describes them.

## Before you start

${[...needs, ...warnings].map((need) => `- ${need}`).join('\n')}

## The way in

${steps.map(({ title, commands }, number) => `Step ${number}. ${title}\n\n${block(commands)}`).join('\n\n')}

## Running the rollout

Any command runs in the web pod, where \`rollout auto\` needs a terminal that stays open:

${block([`${kubectl} exec ${hosts.web}-0 -- firstflight rollout plan`, `${kubectl} exec -it ${hosts.web}-0 -- firstflight rollout auto`])}
${store.url === undefined ? `\nFrom this machine, as \`detach\` must be run, commands reach the store through a forwarded port:\n\n${block(fromHere)}\n` : ''}
## Everyone on control, with the store down

${block([all_control])}

## The way out

${block([way_out])}
`;
}
