import { readFileSync, statSync } from 'node:fs';
import { userInfo } from 'node:os';
import { relative, resolve } from 'node:path';
import { parse } from 'yaml';
import { inspectPlan, namesInUse } from '../../certs/check-config.ts';
import { isSelfSigned } from '../../certs/path.ts';
import { describeProblem } from '../../certs/problem.ts';
import { type Bundle, isReadyForEnvoy } from '../../certs/read.ts';
import { dockerfiles } from '../../infra/deploy/dockerfiles.ts';
import type { Files } from '../../infra/deploy/plan.ts';
import { systemdFiles } from '../../infra/deploy/systemd.ts';
import { packagePath } from '../../infra/files.ts';
import { isLoopback } from '../../model/address.ts';
import { ownEdgeOf } from '../../model/config/edge.ts';
import type { Config } from '../../model/config/index.ts';
import { InputError } from '../../model/errors.ts';
import { sharedDirOf } from '../../model/layout.ts';
import { readYamlText } from '../../model/yaml-document.ts';
import type { Cli } from '../context.ts';
import { clickhouseFiles } from './clickhouse.ts';
import { attachedGuide, environmentTemplate, guide, variablesOf } from './guide.ts';
import { ownCollectorFiles } from './collector.ts';
import { writeOutput } from './output.ts';
import { forCompose, forKubernetes } from './platforms.ts';
import { dnsLabel, isLoopbackUrl, type Request, type Tree } from './workloads.ts';

export interface RenderOptions {
  readonly region?: readonly string[];
  readonly image: string;
  /** The Kubernetes namespace, which is `default` if left out. */
  readonly namespace?: string;
  readonly upstream?: string;
  readonly force?: boolean;
}

export interface Rendered {
  readonly dir: string;
  readonly files: string[];
  /** The environment variables that the containers expect. */
  readonly variables: string[];
  /** What the user still has to do. */
  readonly notes: string[];
}

const manifest = JSON.parse(readFileSync(packagePath('package.json'), 'utf8')) as {
  version: string;
  files: string[];
};

/** What `npm pack` would take, and the lock file where there is one. The images are built from these. */
export const imageSource = [...manifest.files, 'package.json', 'package-lock.json', 'LICENSE'];
export const imageTag = manifest.version;

/** The config as the user wrote it. */
export const writtenConfig = ({ file }: Config): Tree =>
  parse(readYamlText(file, 'the config'), { merge: true }) as Tree;

export async function render(
  cli: Pick<Cli, 'env'>,
  config: Config,
  target: string,
  options: RenderOptions,
): Promise<Rendered> {
  const dir = resolve(target);
  if (config.edge.gateway !== undefined)
    throw new InputError(
      `${config.file} has edge.gateway, for which attach writes the Kubernetes resources`,
      'Run: firstflight attach --out FOLDER',
    );
  const regions = options.region ?? [config.probes.region];
  checkNames(dir, regions, Object.keys(config.certificates));
  const { bundles, problems } = inspectPlan(config, namesInUse(config), cli.env, new Date());
  const fatal = problems.filter(({ severity }) => severity === 'fatal');
  if (fatal.length > 0) throw new InputError(fatal.map(describeProblem).join('\n'));

  const node = /\/firstflight\/node-[\d.]+\/bin\/node$/.test(process.execPath) ? undefined : process.execPath;
  const common = (stopSeconds: number): Files => ({
    ...ownCollectorFiles(config),
    ...clickhouseFiles(config),
    ...systemdFiles({
      user: userInfo().username,
      launcher: packagePath('firstflight'),
      node,
      configFile: config.file,
      dataDir: config.data_dir,
      sharedDir: sharedDirOf(config),
      dir,
      stopSeconds,
    }),
  });
  const force = options.force ?? false;
  if (config.edge.envoy_config !== undefined) {
    const output = { files: { ...common(60), 'README.md': attachedGuide(config, regions) }, source: [] };
    const { paths, notes } = writeOutput(dir, output, force);
    const why =
      'With edge.envoy_config there is no Compose or Kubernetes: `firstflight attach` writes the config of your Envoy.';
    return { dir, files: paths, variables: [], notes: [why, ...notes] };
  }

  const request: Request = {
    config,
    written: writtenConfig(config),
    regions,
    image: options.image,
    namespace: options.namespace ?? 'default',
    tag: imageTag,
    upstream: options.upstream,
    roots: rootFiles(config, bundles),
  };
  const notes = notesOf(request, bundles);
  const [compose, kubernetes] = [forCompose(request, bundles), forKubernetes(request)];
  const files = {
    'README.md': guide(request, kubernetes.plan, bundles, notes),
    'secrets.env.example': environmentTemplate(compose.plan),
    'compose/.gitignore': '.env\n',
    ...dockerfiles(),
    ...compose.files,
    ...kubernetes.files,
    ...common(compose.plan.stopSeconds),
  };
  const output = writeOutput(dir, { files, source: imageSource }, force);
  return { dir, files: output.paths, variables: variablesOf(compose.plan), notes: [...notes, ...output.notes] };
}

export function checkNames(dir: string, regions: readonly string[], certificates: readonly string[]): void {
  if (statSync(dir, { throwIfNoEntry: false })?.isDirectory() === false) throw new InputError(`${dir} is not a folder`);
  const [top = ''] = relative(packagePath(), dir).split('/');
  if (top === '' || manifest.files.includes(top)) {
    throw new InputError(`${dir} holds firstflight's own files`, 'Choose another folder.');
  }
  // A StatefulSet's name has 52 characters at most.
  const long = regions.find((region) => region.length > 34);
  if (long) throw new InputError(`the region ${long} is too long for Kubernetes, which leaves 34 characters for it`);
  for (const names of [regions, certificates]) {
    const duplicate = names.find(
      (name, index) => names.findIndex((other) => dnsLabel(other) === dnsLabel(name)) < index,
    );
    if (duplicate)
      throw new InputError(`two names, one of them ${duplicate}, would both be ${dnsLabel(duplicate)} in Kubernetes`);
  }
}

function rootFiles(config: Config, bundles: ReadonlyMap<string, Bundle>): Map<string, string> {
  const found = [...bundles].flatMap(([name, { nearby }]) => {
    const file = config.certificates[name]!.root ?? nearby.find(({ certificate }) => isSelfSigned(certificate))?.file;
    return file ? [[name, file] as const] : [];
  });
  return new Map(found);
}

function notesOf({ config, upstream }: Request, bundles: ReadonlyMap<string, Bundle>): string[] {
  const moved = (key: string, service: string): string =>
    `${key} is a loopback address. Compose uses host.docker.internal for it, so it must listen on Docker's bridge too; Kubernetes expects a Service named ${service}.`;
  return [
    upstream === undefined &&
      isLoopbackUrl(config.edge.upstream) &&
      `${moved('edge.upstream', 'site')} Or pass --upstream.`,
    isLoopbackUrl(config.store.url) && moved('store.url', 'clickhouse'),
    isLoopbackUrl(config.collector.forward?.url) && moved('collector.forward.url', 'otlp'),
    config.edge.proxy_protocol &&
      "edge.proxy_protocol is on. The Kubernetes Service asks AWS's balancer for the header; another cloud needs its own annotation.",
    isLoopback(ownEdgeOf(config.edge).listen.host) &&
      "edge.listen is a loopback address. Compose publishes the edge there through Docker's proxy, so all clients have one address and one arm.",
    ...[...bundles].map(
      ([name, bundle]) =>
        !isReadyForEnvoy(bundle) &&
        `Certificate ${name} is not a PEM chain in order with an unencrypted PEM key. Convert it for Kubernetes; Compose and systemd take it as it is.`,
    ),
  ].filter((note) => typeof note === 'string');
}
