// The README in the rendered folder: the commands for this config, with its own names and paths.
import { basename } from 'node:path';
import type { Bundle } from '../../certs/read.ts';
import { collectorVariables } from '../../collector/config.ts';
import { expected, mountRoots } from '../../infra/deploy/kubernetes.ts';
import { hosts, type ContainerPlan } from '../../infra/deploy/plan.ts';
import { shellWord } from '../../infra/shell.ts';
import { secretsFile } from '../../infra/deploy/systemd.ts';
import type { Config } from '../../model/config/index.ts';
import { exposedLogin } from './clickhouse.ts';
import { certificateSecret, collectorSecret, collectorTlsDir } from './platforms.ts';
import type { Request } from './workloads.ts';

export function variablesOf(plan: ContainerPlan): string[] {
  return [
    ...new Set([...plan.workloads.flatMap(({ variables }) => variables), ...(plan.clickhouse?.variables ?? [])]),
  ].sort();
}

/** An env file with the variables' names and no values. Compose and `kubectl create secret --from-env-file` read it. */
export function environmentTemplate(plan: ContainerPlan): string {
  const lines = variablesOf(plan).map((name) => `${name}=\n`);
  return `# Copy this to compose/.env and fill it in. Make a new secret with: openssl rand -hex 32\n${lines.join('')}`;
}

export const secretCommand = (kubectl: string, name: string, files: readonly (readonly [string, string])[]): string =>
  `${kubectl} create secret generic ${name}${files.map(([key, path]) => ` \\\n  ${shellWord(`--from-file=${key}=${path}`)}`).join('')}`;

/** The user's files that the containers expect in one folder: each one's name there, and its path here. */
export function filesBelow({ workloads }: ContainerPlan, root: string): [string, string][] {
  const own = workloads.flatMap(({ files }) => files).filter((file) => file.inContainer.startsWith(root));
  return [...new Map(own.map((file) => [basename(file.inContainer), file.onHost]))];
}

export function guide(
  request: Request,
  kubernetes: ContainerPlan,
  bundles: ReadonlyMap<string, Bundle>,
  notes: readonly string[],
): string {
  const { config, image, tag, namespace } = request;
  const kubectl = `kubectl --namespace ${namespace}`;
  const tlsDir = collectorTlsDir(config.data_dir);
  const secret = (name: string, files: (readonly [string, string])[]): string => secretCommand(kubectl, name, files);
  const below = (root: string): [string, string][] => filesBelow(kubernetes, root);
  const lab = (file: string): string => `${tlsDir}/ecdsa-p256/${file}`;
  const secrets = [
    `${kubectl} create secret generic ${expected.secret} --from-env-file=compose/.env`,
    ...[...bundles].map(([name, { chainFile, keyFile }]) => {
      const root = request.roots.get(name);
      return secret(certificateSecret(name), [
        ['tls.crt', chainFile],
        ['tls.key', keyFile],
        ...(root ? [['ca.crt', root] as const] : []),
      ]);
    }),
    secret(collectorSecret, [
      ['tls.crt', lab('fullchain.pem')],
      ['tls.key', lab('privkey.pem')],
      ['ca.crt', lab('root.pem')],
    ]),
    ...(below(mountRoots.files).length > 0 ? [secret(expected.files, below(mountRoots.files))] : []),
  ];
  const networks = below(mountRoots.networks).map(([name]) => `\`${name}\``);
  const { storePassword, token, forwardToken } = collectorVariables;
  const collectorReads = [storePassword, token, ...(config.collector.forward?.token_env ? [forwardToken] : [])];
  return `# firstflight for ${config.hostname}

Written by \`firstflight render\` from ${config.file}. Rendering again replaces these files. They hold no secret.
\`docker/source/docs/deployment.md\` says what to watch for.
${notes.length > 0 ? `\n## Before you start\n\n${notes.map((note) => `- ${note}\n`).join('')}` : ''}
## Compose and Kubernetes

Both need the secrets, and a certificate for the collector that probes report to:

\`\`\`sh
install -m 600 secrets.env.example compose/.env   # then fill it in
firstflight certs issue --hostname ${hosts.collector} --key p256 --days 730 --out ${shellWord(tlsDir)}
\`\`\`

With Compose:

\`\`\`sh
docker compose -f compose/compose.yaml up --build -d
docker compose -f compose/compose.yaml exec ${hosts.web} firstflight verdict
\`\`\`

With Kubernetes, once both images are where the cluster can pull them:

\`\`\`sh
docker build -t ${image}:${tag} docker
docker build -t ${image}-probe:${tag} -f docker/probe.Dockerfile docker
${secrets.join('\n')}
${kubectl} apply -f kubernetes/
${kubectl} apply -f kubernetes/probes/   # or each file in a cluster of its region
${kubectl} exec ${hosts.web}-0 -- firstflight verdict
\`\`\`

\`controllers/\` has an analysis for Argo Rollouts and hooks for Flagger. They call the web pod in the namespace ${namespace}:
for another, render again with \`--namespace\`.
${networks.length > 0 ? `\nThe web pod also needs a PersistentVolumeClaim named \`${expected.networks}\` that holds ${networks.join(', ')}.\n` : ''}
## systemd

The variables that the config names go into ${secretsFile}.

\`\`\`sh
sudo cp systemd/firstflight.service systemd/firstflight-probe@.service /etc/systemd/system/
sudo systemctl enable --now firstflight firstflight-probe@${request.regions[0]}
\`\`\`

## Your own collector and ClickHouse

Create the users from \`clickhouse/users.xml\` or \`clickhouse/users.sql\`, and name the server under \`store\` in the config.
They are firstflight_admin, firstflight_reader and, for \`store.ingest\`, firstflight_edge, which cannot raise the split.
The collector logs in as ${exposedLogin(config).user}, and reads ${collectorReads.join(', ')} from its environment.

\`\`\`sh
firstflight up --config ${shellWord(config.file)}
otelcol-contrib --config collector/config.yaml
\`\`\`

That collector takes the probe agents' records, and \`systemd/firstflight-collector.service\` runs it. For an Envoy of your
own, see \`firstflight attach\`.
`;
}

/** The README for a config with `edge.envoy_config`. */
export function attachedGuide(config: Config, regions: readonly string[]): string {
  return `# firstflight for ${config.hostname}, beside your own Envoy

Written by \`firstflight render\` from ${config.file}. Rendering again replaces these files. They hold no secret.
The variables that the config names go into ${secretsFile}.

\`\`\`sh
firstflight attach --out envoy.attached.yaml --config ${shellWord(config.file)}   # then restart Envoy with it
sudo cp systemd/firstflight.service systemd/firstflight-probe@.service /etc/systemd/system/
sudo systemctl enable --now firstflight firstflight-probe@${regions[0]}
\`\`\`

\`collector/\` and \`clickhouse/\` are for a collector and a ClickHouse of your own.
`;
}
