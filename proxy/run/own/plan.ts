// firstflight's own edge: a plain Envoy config with the experiment attached, checked before any running Envoy sees it.
import { existsSync, lstatSync, mkdtempSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { rootCertificates } from 'node:tls';
import { readCertificates } from '../../../certs/roots.ts';
import { decisionFollower } from '../../../experiment/stages/split-file.ts';
import { makePrivateDir } from '../../../infra/files.ts';
import { chooseEndpoint, recordedEndpoints } from '../../../infra/host/endpoints.ts';
import type { PartContext } from '../../../infra/host/part.ts';
import { descriptorLimit } from '../../../infra/process/proc.ts';
import { edgeModule, envoy } from '../../../infra/tools/catalog.ts';
import { type Address, formatAddress, parseAddress } from '../../../model/address.ts';
import { ownEdgeOf } from '../../../model/config/edge.ts';
import { CheckError, describeFailure, InputError } from '../../../model/errors.ts';
import type { Layout } from '../../../model/layout.ts';
import { controlArm } from '../../../model/record.ts';
import type { Percents } from '../../../model/split.ts';
import { ownEdge } from '../../config/bootstrap.ts';
import { armTls, type EdgeModel, experimentPartOf } from '../../config/model.ts';
import type { EdgeCertificates } from '../certificates.ts';
import { shareCertificate } from '../copies.ts';
import { type Attachment, prepareFolder } from '../folder.ts';
import { refusalOf, releaseOf } from '../release.ts';
import { privateAccess, replaceFile } from '../swap.ts';
import { standInOf } from '../withhold.ts';
import { writeTickets } from './contexts.ts';
import { fittingConnections } from './limits.ts';
import { readSuppliedKeys } from './tickets.ts';

type Endpoints = Readonly<Record<string, Address>>;

export interface OwnPlan {
  readonly context: PartContext;
  readonly model: EdgeModel;
  /** Its listeners, by the names that `status` shows. */
  readonly endpoints: Endpoints;
  /** What it has to run without, each with the reason: endpoints by their names, and `tickets`. */
  readonly lacks: Readonly<Record<string, string>>;
  /** Whether planning again would bring back something that this plan lacks. */
  couldImprove(): Promise<boolean>;
}

export const isEdgeEndpoint = (name: string): boolean => /^(edge$|edge\.|probe\.)/.test(name);
export const configFileIn = (dir: string): string => join(dir, 'envoy.json');
const rootsFileIn = (dir: string): string => join(dir, 'upstream-roots.pem');
export const systemRoots = ['/etc/ssl/certs/ca-certificates.crt', '/etc/pki/tls/certs/ca-bundle.crt'];

/** The listeners of an Envoy that another process has started. */
export function recordedListeners({ layout }: Pick<PartContext, 'layout'>): Record<string, Address> {
  const entries = Object.entries(recordedEndpoints(layout.root)).filter(([name]) => isEdgeEndpoint(name));
  return Object.fromEntries(
    entries.flatMap(([name, text]) => (parseAddress(text) ? [[name, parseAddress(text)!]] : [])),
  );
}

function upstreamOf({ config, endpoints }: PartContext): string {
  if (config.edge.upstream !== 'demo') return ownEdgeOf(config.edge).upstream;
  if (!endpoints.site) throw new CheckError('edge.upstream is demo, but the test site is not running');
  return `http://${formatAddress(endpoints.site)}`;
}

function upstreamRoots(file: string | undefined): string {
  const path = file ?? systemRoots.find(existsSync);
  return path === undefined ? rootCertificates.join('\n') : readCertificates(path, 'edge.upstream_ca').join('');
}

async function addressOf(layout: Layout, held: Endpoints, name: string, configured?: Address): Promise<Address> {
  if (!configured && held[name]?.host === '127.0.0.1') return held[name];
  // A port that our own Envoy holds would read as taken.
  if (configured && Object.values(held).some(({ port }) => port === configured.port)) return configured;
  return chooseEndpoint(layout.root, name, configured);
}

/** Chooses the listeners' addresses. Only the public port is required: a failure of any other is noted in `lacks`. */
async function claimPorts({ config, layout }: PartContext, held: Endpoints, arms: readonly string[]) {
  const endpoints: Record<string, Address> = { edge: await addressOf(layout, held, 'edge', config.edge.listen) };
  const optional = [
    ...arms.map((arm) => [`probe.${arm}`, config.experiment.arms[arm]!.probe_listen] as const),
    ...(config.edge.health_listen ? [['edge.health', config.edge.health_listen] as const] : []),
  ];
  const lacks: Record<string, string> = {};
  for (const [name, configured] of optional) {
    await addressOf(layout, held, name, configured).then(
      (address) => (endpoints[name] = address),
      (error) => (lacks[name] = describeFailure(error)),
    );
  }
  return { endpoints, lacks };
}

/** The present split, or all control if the stage cannot be read, since it may be an abort. */
function cautiousPercents({ config }: PartContext): Percents {
  try {
    return decisionFollower(config)().split.percents;
  } catch {
    return { [controlArm]: 100 };
  }
}

function ticketProblem({ config: { edge } }: PartContext): { tickets?: string } {
  try {
    if (edge.ticket_keys !== undefined) readSuppliedKeys(edge.ticket_keys);
    return {};
  } catch (error) {
    return { tickets: describeFailure(error) };
  }
}

/** Writes Envoy's config into the model's folder, and says what it was made from. */
export function writeOwnConfig(model: EdgeModel, configFile: string): Attachment {
  const { dir, config, upstream } = model;
  // In a data folder of format 20 these are links to a folder for each config.
  for (const path of ['certificates', 'sds', 'state'].map((name) => join(dir, name))) {
    if (lstatSync(path, { throwIfNoEntry: false })?.isSymbolicLink()) rmSync(path);
  }
  prepareFolder(dir);
  if (upstream.startsWith('https:')) replaceFile(rootsFileIn(dir), upstreamRoots(config.edge.upstream_ca));
  const { bootstrap, mark } = ownEdge(model);
  replaceFile(configFileIn(dir), `${JSON.stringify(bootstrap, null, 2)}\n`, privateAccess);
  return {
    model: experimentPartOf(model),
    configFile,
    out: configFileIn(dir),
    mark,
    copied: Object.keys(model.certificates),
    canMoveControl: true,
    tls: Object.fromEntries(Object.keys(config.experiment.arms).map((arm) => [arm, armTls(config, arm)])),
    listeners: [model.listen],
  };
}

/** Has Envoy check the config in a folder of its own. */
async function requireValid(
  { toolbox, config }: PartContext,
  real: EdgeModel,
  certificates: EdgeCertificates,
): Promise<void> {
  makePrivateDir(real.dir);
  const dir = mkdtempSync(join(real.dir, 'check-'));
  try {
    const { out, copied } = writeOwnConfig({ ...real, dir, upstreamCaFile: rootsFileIn(dir) }, config.file);
    for (const name of copied) shareCertificate(dir, name, certificates.bundles().get(name)!, privateAccess);
    for (const arm of Object.keys(config.experiment.arms)) writeTickets(dir, arm, []);
    const refusal = await refusalOf(await toolbox.ensure(envoy), out, { cwd: dir, env: toolbox.env });
    if (refusal !== undefined) throw new InputError(`Envoy refuses the edge's config: ${refusal}`);
  } finally {
    rmSync(dir, { recursive: true, force: true });
  }
}

/**
 * Plans the edge, and has Envoy validate its config. `held` are the listeners of the Envoy that runs now. Throws an
 * InputError if no arm can serve.
 */
export async function planOwnEdge(
  context: PartContext,
  certificates: EdgeCertificates,
  held: Endpoints,
): Promise<OwnPlan> {
  const { config, layout, toolbox } = context;
  const [withheld, unloadable] = [certificates.withheld(), certificates.unloadable()];
  const standIn = standInOf(cautiousPercents(context), withheld);
  if (standIn === undefined) throw new InputError(withheld[controlArm]!);
  const loadable = Object.keys(config.experiment.arms).filter((arm) => !Object.hasOwn(unloadable, arm));
  // An arm whose certificates Envoy cannot load borrows another arm's. That changes its id, so it never gets clients.
  const { certificates: borrowed } = config.experiment.arms[standIn]!;
  const arms = Object.fromEntries(
    Object.entries(config.experiment.arms).map(([name, arm]) => [
      name,
      loadable.includes(name) ? arm : { ...arm, certificates: borrowed },
    ]),
  );
  const used = Object.values(arms).flatMap((arm) => arm.certificates);
  const { endpoints, lacks } = await claimPorts(context, held, loadable);
  const probes = loadable.flatMap((arm) =>
    endpoints[`probe.${arm}`] ? [[arm, endpoints[`probe.${arm}`]!] as const] : [],
  );
  // Envoy inherits this process's limit.
  const max_connections = config.edge.max_connections ?? fittingConnections(descriptorLimit(process.pid));
  const edge = { ...config.edge, max_connections, health_listen: endpoints['edge.health'] };
  const model: EdgeModel = {
    config: { ...config, edge, experiment: { ...config.experiment, arms } },
    edgeName: context.edgeName,
    listen: endpoints.edge!,
    probes: Object.fromEntries(probes),
    upstream: upstreamOf(context),
    upstreamCaFile: rootsFileIn(layout.edge),
    beacon: config.beacon.enabled ? context.endpoints.beacon : undefined,
    certificates: Object.fromEntries([...certificates.bundles()].filter(([name]) => used.includes(name))),
    envoyMinor: (await releaseOf(await toolbox.ensure(envoy))).minor,
    dir: layout.edge,
    records: layout.spool,
    module: await toolbox.ensure(edgeModule),
    adminSocket: join(context.socketDir, 'edge.sock'),
  };
  await requireValid(context, model, certificates);
  async function couldImprove(): Promise<boolean> {
    if (Object.keys(unloadable).some((arm) => !Object.hasOwn(certificates.unloadable(), arm))) return true;
    if (Object.keys(lacks).length === 0) return false;
    return Object.keys((await claimPorts(context, endpoints, loadable)).lacks).length < Object.keys(lacks).length;
  }
  return { context, model, endpoints, lacks: { ...lacks, ...ticketProblem(context) }, couldImprove };
}
