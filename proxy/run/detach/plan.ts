// What `detach` is to write, for a team's Envoy or for firstflight's own edge.
import { existsSync } from 'node:fs';
import { dirname, extname, resolve } from 'node:path';
import { covers } from '../../../certs/path.ts';
import type { Bundle } from '../../../certs/read.ts';
import { ownEdgeOf } from '../../../model/config/edge.ts';
import type { Config } from '../../../model/config/index.ts';
import { InputError } from '../../../model/errors.ts';
import { controlArm } from '../../../model/record.ts';
import { readUserFile } from '../../../model/text.ts';
import { standaloneBootstrap } from '../../config/bootstrap.ts';
import { rewriteEnvoyText } from '../../config/detach/rewrite.ts';
import { type Detached, type KeptCertificate, servingArm, withListenersIn } from '../../config/detach/serve.ts';
import { fieldsAt } from '../../config/fields.ts';
import { armTls, type Message, type Offer } from '../../config/model.ts';
import { envoyText, isJsonFile } from '../../config/text.ts';
import { tlsParams } from '../../config/tls.ts';
import { type EnvoyConfig, listenersOf } from '../../config/transform/bootstrap.ts';
import { isQuic, routingOf, tlsContextOf } from '../../config/transform/routing.ts';
import { experimentNames, rsaFirst } from '../../config/transform/sites.ts';
import { surveyModel } from '../arms/contexts.ts';
import { buildAttached, namedCertificatesIn } from '../attached/build.ts';
import { readEnvoyText, TeamConfig } from '../attached/input.ts';
import type { AttachedPaths } from '../attached/paths.ts';
import { surveySites } from '../attached/survey.ts';
import { systemRoots } from '../own/plan.ts';

export interface DetachRequest {
  readonly config: Config;
  readonly arm: string;
  readonly out: string;
  /** The certificates of the arm and of control, by name. */
  readonly bundles: ReadonlyMap<string, Bundle>;
}

export interface PlannedFile {
  readonly path: string;
  readonly text: string;
  /** The input that it is an edited copy of. */
  readonly from?: string | undefined;
}

export interface DetachPlan {
  /** The bootstrap comes last, since it names the others. */
  readonly files: readonly PlannedFile[];
  readonly envoy: EnvoyConfig & { readonly workdir: string };
  /** The team's config as it is. */
  readonly team: TeamConfig | undefined;
  /** Each name with the transport socket that is to serve it, and what the arm has for it. */
  readonly sites: readonly { name: string; place: string; socket: unknown; offer: Offer }[];
  readonly warnings: readonly string[];
}

/** Envoy's `TlsCertificate`. The paths are not resolved, since certbot moves its links at a renewal. */
function sourceOf({ config, bundles }: DetachRequest, name: string): Message {
  const { chainFile, keyFile } = bundles.get(name)!;
  const { password_file, password_env } = config.certificates[name]!;
  const password = password_file ? { filename: password_file } : password_env && { environment_variable: password_env };
  const files = /\.(p12|pfx)$/i.test(chainFile)
    ? { pkcs12: { filename: chainFile } }
    : { certificate_chain: { filename: chainFile }, private_key: { filename: keyFile } };
  return { ...files, ...(password && { password }) };
}

/** A copy of an input that is edited to give `value`, with the input's line endings. */
function editedCopy(from: string, path: string, value: Message): PlannedFile {
  const text = rewriteEnvoyText(from, readEnvoyText(from, "Envoy's config"), value);
  const hasCrlf = readUserFile(from, "Envoy's config").includes('\r\n');
  return { path, from, text: hasCrlf ? text.replaceAll('\n', '\r\n') : text };
}

/** Warns of names outside the experiment that a changed filter chain also serves, since the change reaches them too. */
function otherSiteWarnings({ config, bundles }: DetachRequest, team: TeamConfig, { chains }: Detached): string[] {
  const [own, { sites: served }] = [experimentNames({ config }), surveySites(team)];
  return chains.flatMap(({ sites, socket }) => {
    const { chain, place } = sites[0]!.original;
    const paramsOf = (transport_socket: unknown): string =>
      JSON.stringify(fieldsAt(tlsContextOf({ transport_socket }), 'common_tls_context', 'tls_params'));
    const certified = [...bundles.values()].flatMap(({ names }) => names);
    const isReached = (name: string): boolean =>
      paramsOf(socket) !== paramsOf(chain.transport_socket) || covers(certified, name);
    const others = served
      .flatMap((site) => (site.place === place ? site.names : []))
      .filter((name) => !covers(own, name) && !own.includes(name) && isReached(name));
    if (socket === chain.transport_socket || others.length === 0) return [];
    return `${place} also serves ${others.slice(0, 10).join(', ')}. The change applies there too, untried by the experiment.`;
  });
}

export function planForTeam(request: DetachRequest, { file, workdir }: AttachedPaths): DetachPlan {
  const { config, arm, out, bundles } = request;
  if (isJsonFile(out) !== isJsonFile(file))
    throw new InputError(`${out} must end in ${extname(file) || '.yaml'}, since it is an edited copy of ${file}`);
  const [team, model] = [new TeamConfig(file, workdir), surveyModel(config, bundles)];
  const beside = (what: string, ending: string): string => `${out.slice(0, -extname(out).length)}.${what}${ending}`;
  const kept = (name: string): KeptCertificate => ({
    isRsa: bundles.get(name)!.keyType.startsWith('RSA'),
    source: sourceOf(request, name),
    secretFile: beside(`secret-${name}`, extname(out)),
    watched: dirname(bundles.get(name)!.chainFile),
  });
  const named = namedCertificatesIn(team, model, bundles);
  const { certificates, tls = {} } = config.experiment.arms[arm]!;
  const detached = servingArm(team, buildAttached(team, model, bundles).split, {
    name: arm,
    certificates: new Map(certificates.map((name) => [name, kept(name)])),
    tlsParams: tlsParams(tls),
    namesIn: (context) => named(context).map(({ certificate }) => certificate),
  });
  const files: PlannedFile[] = [...detached.secrets].map(([path, secret]) => ({ path, text: envoyText(path, secret) }));
  const warnings = otherSiteWarnings(request, team, detached);
  let { bootstrap } = detached;
  if (team.lds && JSON.stringify(detached.listeners) !== JSON.stringify(team.lds.response)) {
    const path = beside('listeners', extname(team.lds.file));
    files.push(editedCopy(team.lds.file, path, detached.listeners!));
    bootstrap = withListenersIn(bootstrap, path);
    warnings.push(
      `Envoy will read its listeners from ${path}. Whatever writes ${team.lds.file} must make the same change, and write there.`,
    );
  }
  const { fixed, discovered } = listenersOf(team);
  for (const { place } of [...fixed, ...discovered].filter(({ listener }) => isQuic(listener)))
    warnings.push(`${place} is a QUIC listener, and keeps the certificates that it has.`);
  return {
    files: [...files, editedCopy(file, out, bootstrap)],
    envoy: { file: out, workdir, bootstrap, lds: team.lds && { ...team.lds, response: detached.listeners! } },
    team,
    sites: detached.chains.flatMap(({ sites, socket }) =>
      sites.map(({ names, original, offers }) => ({
        name: names[0]!,
        place: original.place,
        socket,
        offer: offers[arm]!,
      })),
    ),
    warnings,
  };
}

export function planForOwnEdge(request: DetachRequest): DetachPlan {
  const { config, arm, out, bundles } = request;
  const { listen, upstream } = ownEdgeOf(config.edge);
  if (upstream === 'demo')
    throw new InputError('edge.upstream is the demo site, which only firstflight serves', "Set it to your site's URL.");
  const roots = config.edge.upstream_ca ?? systemRoots.find(existsSync);
  if (roots === undefined && upstream.startsWith('https:'))
    throw new InputError(`this machine has no file of roots to verify ${upstream} against`, 'Set edge.upstream_ca.');
  const model = surveyModel(config, bundles);
  const certificates = rsaFirst(model, config.experiment.arms[arm]!.certificates);
  const experiment = { ...config.experiment, arms: { [controlArm]: config.experiment.arms[arm]! } };
  const bootstrap = standaloneBootstrap(
    { ...model, config: { ...config, experiment }, listen, upstream, upstreamCaFile: roots ?? '', adminSocket: '' },
    certificates.map((name) => sourceOf(request, name)),
  );
  const [listener] = listenersOf({ bootstrap }).fixed;
  const socket = routingOf(listener!).chains[0]!.chain.transport_socket;
  const families = new Set(certificates.map((name) => bundles.get(name)!.keyType.split('-')[0]));
  const steers = families.has('RSA') && families.has('ECDSA');
  const offer = { certificates, tlsParams: tlsParams(armTls(config, arm)), steers };
  return {
    files: [{ path: out, text: envoyText(out, bootstrap) }],
    envoy: { file: out, workdir: resolve(dirname(out)), bootstrap },
    team: undefined,
    sites: experimentNames(model).map((name) => ({ name, place: out, socket, offer })),
    warnings: [
      ...(config.edge.ticket_keys
        ? ['Each Envoy will make its own ticket keys, so sessions resume on one edge only.']
        : []),
      ...(config.beacon.enabled ? ["The beacon's route is gone, so take its script out of your pages."] : []),
    ],
  };
}
