// `attach` for Envoy Gateway: writes the resources, and says in which order to apply them.
import { dirname, join, resolve } from 'node:path';
import { abortsDir } from '../../experiment/stages/aborts.ts';
import { dockerfiles } from '../../infra/deploy/dockerfiles.ts';
import { clickhouseResources, resourcesOf } from '../../infra/deploy/kubernetes.ts';
import { type ContainerPlan, ports, yamlText } from '../../infra/deploy/plan.ts';
import { type FirstContent, podAdditions, podSharedDir } from '../../infra/deploy/sidecar.ts';
import type { Config } from '../../model/config/index.ts';
import { podNamespaceOf } from '../../model/gateway.ts';
import { merged } from '../../model/merge.ts';
import { addedCertificates, controlsOf, gatewayModel, loaderOf } from '../../proxy/config/gateway/model.ts';
import { patchPolicy } from '../../proxy/config/gateway/patch.ts';
import { placeOf } from '../../proxy/config/gateway/target.ts';
import type { ExperimentModel } from '../../proxy/config/model.ts';
import { secretFile, secretOfCertificate } from '../../proxy/config/tls.ts';
import { socketsDir } from '../../proxy/run/folder.ts';
import { clickhouseFiles, defaultUsers } from '../render/clickhouse.ts';
import { writeOutput } from '../render/output.ts';
import { kubernetesPlatform, mountedPair } from '../render/platforms.ts';
import { checkNames, imageSource, imageTag, writtenConfig } from '../render/render.ts';
import { planFor, type Request } from '../render/workloads.ts';
import { wayOutCommands } from './commands.ts';
import { standInProxy, workloadOf } from './envoy-proxy.ts';
import { fileNames, type Guide, guideOf, guideText } from './guide.ts';
import { proxySpecOf, readTarget } from './input.ts';

/** What `--json` prints. */
export interface GatewayAttached extends Guide {
  readonly out: string;
  readonly files: readonly string[];
  readonly listeners: readonly string[];
  readonly arms: Readonly<Record<string, readonly string[]>>;
}

/** Envoy's user in Envoy Gateway's pods, unless the EnvoyProxy names another. */
const envoyUser = 65532;

/** The sidecar's and the web app's configs, made as `render` makes them. */
function containersOf(config: Config, model: ExperimentModel, image: string): ContainerPlan {
  const request: Request = {
    config,
    written: writtenConfig(config),
    regions: [],
    image,
    tag: imageTag,
    namespace: podNamespaceOf(config),
    upstream: undefined,
    roots: new Map(),
  };
  const certificates = Object.keys(model.certificates).map((name) => {
    const { secret, algorithm, root } = config.certificates[name]!;
    const files = controlsOf(model).includes(name)
      ? { chain: `${podSharedDir}/served/${name}.pem` }
      : mountedPair(secret!.split('/')[1]!);
    return [name, { secret, algorithm, ...files, ...(root && { root }) }] as const;
  });
  const edge = { gateway: 'gateway.yaml', shared_dir: podSharedDir };
  const plan = planFor(request, {
    ...kubernetesPlatform(request),
    edge,
    certificates: Object.fromEntries(certificates),
  });
  return { ...plan, workloads: plan.workloads.filter(({ role }) => role === 'edge' || role === 'web') };
}

/** Envoy rejects a whole listener if a secret's file is missing. With one that is empty, it serves without that certificate. */
function firstContent(model: ExperimentModel): FirstContent {
  const { dir, records, module } = model;
  const secrets = addedCertificates(model).map((name) => join(dir, secretFile(secretOfCertificate(name))));
  return {
    folders: [abortsDir(dir), join(dir, 'certificates'), socketsDir(dir), dirname(module), records, join(dir, 'sds')],
    module,
    files: Object.fromEntries(secrets.map((path) => [path, '{"resources":[]}'])),
  };
}

/** The user's config, for this machine, with the cluster's store behind `kubectl port-forward`. */
function forwardedConfig(config: Config): string {
  const { hostname, aliases, edge, experiment, verdict, rollout, store } = writtenConfig(config);
  const logins = { url: `http://127.0.0.1:${ports.clickhouse}`, ...defaultUsers.admin, reader: defaultUsers.reader };
  const certificates = Object.entries(config.certificates).map(
    ([name, source]) => [name, { ...source, chain: source.chain || undefined }] as const,
  );
  return yamlText({
    hostname,
    aliases,
    data_dir: config.data_dir,
    edge: merged(edge, { gateway: config.edge.gateway }),
    certificates: Object.fromEntries(certificates),
    experiment,
    verdict,
    // The web pod tells the webhook of what the guard does. Its URL is a password, and stays out of this folder.
    rollout: rollout && merged(rollout, { webhook: undefined }),
    store: merged(store, logins),
  });
}

export function attachToGateway(
  config: Config,
  options: { out: string; image: string; force?: boolean | undefined },
): GatewayAttached {
  const out = resolve(options.out);
  checkNames(out, [], []);
  const { resources, target } = readTarget(config);
  const model = gatewayModel(config, podSharedDir);
  const plan = containersOf(config, model, options.image);
  const [edge, web] = plan.workloads;
  const spec = proxySpecOf(target);
  const { runAsUser = envoyUser, runAsGroup = envoyUser } = workloadOf(spec).workload.container?.securityContext ?? {};
  const additions = podAdditions(edge!, firstContent(model), { runAsUser, runAsGroup });
  const store = [
    ...(plan.clickhouse ? clickhouseResources(plan.clickhouse) : []),
    ...resourcesOf(web!, { ...plan, proxyProtocol: false }),
  ];
  const guide = guideOf(config, target, plan);
  const files = {
    'README.md': guideText(config, guide),
    [fileNames.store]: yamlText(
      ...store.map((one) => merged(one, { metadata: { namespace: podNamespaceOf(config) } }) as object),
    ),
    [fileNames.pods]: yamlText(
      standInProxy(
        resources.file,
        target,
        JSON.parse(JSON.stringify(loaderOf(model).listener)) as Record<string, unknown>,
        additions,
      ),
    ),
    [fileNames.patch]: yamlText(patchPolicy(config, model, target, spec.ipFamily)),
    [fileNames.wayOut]: `#!/bin/sh\n# Takes firstflight off the Gateway. Its store stays.\nset -e\n${wayOutCommands(config, target).join('\n')}\n`,
    '.gitignore': `${fileNames.secrets}\n`,
    'docker/Dockerfile': dockerfiles()['docker/Dockerfile']!,
    // A server of the team's needs the users that the pods log in as.
    ...(plan.clickhouse ? { [fileNames.forwarded]: forwardedConfig(config) } : clickhouseFiles(config)),
  };
  // The team's EnvoyProxy may have a secret in it, such as a token among its variables.
  const { paths, notes } = writeOutput(
    out,
    { files, source: imageSource, private: [fileNames.pods] },
    options.force ?? false,
  );
  const arms = Object.entries(config.experiment.arms).map(
    ([arm, { certificates }]) => [arm, certificates.map((name) => config.certificates[name]!.secret!)] as const,
  );
  return {
    out,
    files: paths,
    listeners: target.listeners.map(placeOf),
    arms: Object.fromEntries(arms),
    ...guide,
    warnings: [...guide.warnings, ...notes],
  };
}
