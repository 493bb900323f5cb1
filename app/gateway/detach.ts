// `detach` for Envoy Gateway: the team's own Gateway, changed to serve what one arm serves.
import { statSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { yamlText } from '../../infra/deploy/plan.ts';
import { readIfPresent, writeAtomically } from '../../infra/files.ts';
import type { Surroundings } from '../../infra/host/part.ts';
import { shellWord } from '../../infra/shell.ts';
import type { Config } from '../../model/config/index.ts';
import { CheckError, describeFailure, InputError } from '../../model/errors.ts';
import { envoyGatewayApi, type Gateway, gatewayApi, type ObjectReference } from '../../model/gateway.ts';
import { controlArm } from '../../model/record.ts';
import { percentIn } from '../../model/split.ts';
import { saveCommand } from '../../proxy/config/gateway/resources.ts';
import { placeOf, type SiteListener, type Target } from '../../proxy/config/gateway/target.ts';
import type { Message } from '../../proxy/config/model.ts';
import { experimentNames } from '../../proxy/config/transform/sites.ts';
import { findDependents } from '../../proxy/run/detach/dependents.ts';
import { type DetachOptions, withOnly } from '../../proxy/run/detach/detach.ts';
import { kubectlIn, pause, wayOutCommands } from './commands.ts';
import { readTarget } from './input.ts';
import { askPods } from './pods.ts';

/** What `--json` prints. */
export interface GatewayDetached {
  readonly arm: string;
  readonly out: string;
  /** Each is a sentence. */
  readonly changes: readonly string[];
  /** Each is to be run only if the one before it has worked. */
  readonly commands: readonly string[];
  readonly warnings: readonly string[];
}

/** The listener's `certificateRefs` for these Secrets. One that it has already keeps its spelling. */
function refsTo(secrets: readonly string[], { gateway, listener }: SiteListener): ObjectReference[] {
  const { namespace } = gateway.metadata;
  return secrets.map((secret) => {
    const [home, name] = secret.split('/') as [string, string];
    const there = listener.tls!.certificateRefs!.find((ref) => `${ref.namespace ?? namespace}/${ref.name}` === secret);
    return there ?? { group: '', kind: 'Secret', name, ...(home !== namespace && { namespace: home }) };
  });
}

/** Changes only that list, and fails if the listener is no longer as it was saved. */
function changeCommand(secrets: readonly string[], site: SiteListener): string {
  const { gateway, listener } = site;
  const at = `/spec/listeners/${gateway.spec.listeners.indexOf(listener)}`;
  const operations = [
    { op: 'test', path: `${at}/name`, value: listener.name },
    {
      op: 'test',
      path: `${at}/tls/certificateRefs`,
      value: listener.tls!.certificateRefs!.map((ref) => ({ group: '', kind: 'Secret', ...ref })),
    },
    { op: 'replace', path: `${at}/tls/certificateRefs`, value: refsTo(secrets, site) },
  ];
  const { name, namespace } = gateway.metadata;
  return `${kubectlIn(namespace)} patch gateway ${name} --type json --patch ${shellWord(JSON.stringify(operations))}`;
}

/** A listener's certificates change for every name that it serves, and the experiment was only for its own. */
function widerListeners(config: Config, { listeners }: Target): string[] {
  const wider = listeners.filter(({ listener }) => !experimentNames({ config }).includes(listener.hostname ?? ''));
  return wider.map(
    (site) =>
      `${placeOf(site)} serves ${site.listener.hostname ?? 'any name'}, so other sites' certificates would change too. Give the experiment's names a listener of their own first.`,
  );
}

/** The Gateway as a team keeps it: without its status, and with their own EnvoyProxy. */
function gatewayWith(gateway: Gateway, target: Target, secrets: readonly string[]): Message {
  const { status, metadata, spec, ...rest } = gateway;
  const { name, namespace, labels } = metadata;
  const annotations = Object.entries(metadata.annotations ?? {}).filter(
    ([key]) => !key.startsWith('kubectl.kubernetes.io/'),
  );
  const listeners = spec.listeners.map((listener) => {
    const site = target.listeners.find((one) => one.listener === listener);
    return site ? { ...listener, tls: { ...listener.tls, certificateRefs: refsTo(secrets, site) } } : listener;
  });
  const { parametersRef, ...others } = spec.infrastructure ?? {};
  const ownRef = target.isMerged
    ? parametersRef
    : target.gatewayProxy && { group: envoyGatewayApi, kind: 'EnvoyProxy', name: target.gatewayProxy.metadata.name };
  const infrastructure = { ...others, ...(ownRef && { parametersRef: ownRef }) };
  return {
    ...rest,
    metadata: {
      name,
      namespace,
      labels,
      annotations: annotations.length > 0 ? Object.fromEntries(annotations) : undefined,
    },
    spec: { ...spec, listeners, infrastructure: Object.keys(infrastructure).length > 0 ? infrastructure : undefined },
  };
}

/** Lets the Gateways name a Secret in another namespace. Without it, Envoy Gateway would drop that certificate. */
function grantOf(secret: string, gateways: readonly Gateway[]): Message[] {
  const [namespace, name] = secret.split('/') as [string, string];
  const homes = [...new Set(gateways.map(({ metadata }) => metadata.namespace))].filter((home) => home !== namespace);
  const spec = {
    from: homes.map((home) => ({ group: gatewayApi, kind: 'Gateway', namespace: home })),
    to: [{ group: '', kind: 'Secret', name }],
  };
  return homes.length > 0
    ? [{ apiVersion: `${gatewayApi}/v1beta1`, kind: 'ReferenceGrant', metadata: { name, namespace }, spec }]
    : [];
}

/** Why the pods' own word is against giving this arm to everyone. */
async function podObjections(
  config: Config,
  around: Surroundings,
  arm: string,
): Promise<{ objections: string[]; percent?: number }> {
  if (arm === controlArm) return { objections: [] };
  const { pods = [], failure } = await askPods(config, around.env).catch((error: unknown) => ({
    pods: [],
    failure: describeFailure(error),
  }));
  const serving = pods.filter(({ percents }) => percents);
  if (serving.length === 0)
    return {
      objections: [`No pod vouches for the certificates of ${arm}: ${failure ?? 'none has reported that it splits.'}`],
    };
  const reasons = serving.flatMap(({ withheld }) => withheld[arm] ?? []);
  return {
    objections: [...new Set(reasons)].map((reason) => `The pods give ${arm} no clients: ${reason}`),
    percent: Math.min(...serving.map(({ percents }) => percentIn(percents!, arm))),
  };
}

function tlsWarning(config: Config, arm: string): string[] {
  const { min_version, max_version, ciphers, groups } = config.experiment.arms[arm]!.tls ?? {};
  const fields = JSON.stringify({
    minVersion: min_version,
    maxVersion: max_version,
    ciphers: ciphers?.map(({ name }) => name),
    ecdhCurves: groups?.map(({ name }) => name),
  });
  return fields === '{}'
    ? []
    : [
        `A Gateway has no TLS settings. Put those of ${arm} under spec.tls in the listener's ClientTrafficPolicy: ${fields}`,
      ];
}

export async function detachFromGateway(
  whole: Config,
  around: Surroundings,
  options: DetachOptions,
): Promise<GatewayDetached> {
  const [arm, out] = [options.keep, resolve(options.out)];
  const config = withOnly(whole, arm);
  if (!statSync(dirname(out), { throwIfNoEntry: false })?.isDirectory())
    throw new InputError(`there is no folder ${dirname(out)}`);
  const { resources, target } = readTarget(config);
  const there = statSync(out, { throwIfNoEntry: false });
  if (there && !there.isFile()) throw new InputError(`${out} is not a file`);
  if ([resources.file, config.file].some((input) => statSync(input).ino === there?.ino))
    throw new InputError(`${out} is an input, which detach never changes`, 'Choose another name.');

  const secretsOf = (one: string): string[] =>
    config.experiment.arms[one]!.certificates.map((name) => config.certificates[name]!.secret!);
  const added = secretsOf(arm).filter((secret) => !target.secrets.includes(secret));
  const removed = secretsOf(controlArm).filter((secret) => !secretsOf(arm).includes(secret));
  const secrets = [...target.secrets.filter((secret) => !removed.includes(secret)), ...added];
  const gateways = [...new Set(target.listeners.map(({ gateway }) => gateway))];
  const grants = added.flatMap((secret) => grantOf(secret, gateways));
  const documents = [...grants, ...gateways.map((gateway) => gatewayWith(gateway, target, secrets))];
  const list = { apiVersion: 'v1', kind: 'List', items: documents };
  const text = /\.json$/i.test(out) ? `${JSON.stringify(list, null, 2)}\n` : yamlText(...documents);

  const { objections: ofPods, percent = 100 } = await podObjections(config, around, arm);
  const isChanged = added.length + removed.length > 0;
  const steers = added.length > 0 && removed.length === 0;
  const isReplaced = ![undefined, '', text].includes(readIfPresent(out));
  const objections = [
    ...ofPods,
    ...(isChanged ? widerListeners(config, target) : []),
    ...(await findDependents(config, around, arm, steers)),
    ...(isReplaced ? [`${out} exists, and would be replaced.`] : []),
  ];
  if (objections.length > 0 && !options.force)
    throw new CheckError(['nothing was written:', ...objections].join('\n  '), 'To detach all the same, add --force.');
  writeAtomically(out, text, 0o644);

  const [removePatch, ...rest] = wayOutCommands(config, target);
  return {
    arm,
    out,
    changes: isChanged
      ? target.listeners.map((site) => `${placeOf(site)}: certificateRefs become ${secrets.join(' and ')}.`)
      : [],
    commands: [
      ...grants.flatMap((grant) => [`echo ${shellWord(JSON.stringify(grant))} | kubectl apply -f -`, pause]),
      removePatch!,
      ...(isChanged ? target.listeners.map((site) => changeCommand(secrets, site)) : []),
      ...rest,
    ],
    warnings: [
      ...objections.map((one) => `Forced past an objection: ${one}`),
      ...(percent < 100 ? [`Arm ${arm} has ${percent}% of clients now, and this gives it to all of them.`] : []),
      ...(isChanged && !target.isAttached
        ? [
            `${resources.file} is older than the attach, so the Gateway in it may be out of date. Save it again with ${saveCommand}, and detach again.`,
          ]
        : []),
      ...tlsWarning(config, arm),
    ],
  };
}
