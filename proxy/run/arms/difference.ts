// How each arm differs from control. Envoy serves both on loopback, and the same clients shake hands with each.
import type { ConnectionOptions } from 'node:tls';
import { inspectEach, namesInUse } from '../../../certs/check-config.ts';
import type { Bundle } from '../../../certs/read.ts';
import type { Surroundings } from '../../../infra/host/part.ts';
import { envoy as pinnedEnvoy } from '../../../infra/tools/catalog.ts';
import type { ArmDifference } from '../../../model/arm-difference.ts';
import type { Config } from '../../../model/config/index.ts';
import { CheckError, messageOf } from '../../../model/errors.ts';
import { controlArm } from '../../../model/record.ts';
import { treatmentArms } from '../../../model/split.ts';
import { ciphers, groups } from '../../../model/tls.ts';
import { armTls, type Offer } from '../../config/model.ts';
import { armIds } from '../../config/state.ts';
import { tlsParams } from '../../config/tls.ts';
import { experimentNames, rsaFirst } from '../../config/transform/sites.ts';
import { buildAttached } from '../attached/build.ts';
import { TeamConfig } from '../attached/input.ts';
import { attachedPathsOf } from '../attached/paths.ts';
import { hasGroup, trialClients, type ObservedHandshake } from '../attached/trial-client.ts';
import { envoyOnPath } from '../attached/trial-envoy.ts';
import { Contexts, currentBrowser, hybridGroup, surveyModel, type ShakeHands } from './contexts.ts';

type Bundles = ReadonlyMap<string, Bundle>;
type Seen = ObservedHandshake | undefined;

/** One of the experiment's names, with what each arm has for it. */
interface Site<T> {
  readonly name: string;
  readonly arms: Readonly<Record<string, T>>;
}

/** Clients with narrow offers. Together they show a difference in any TLS setting that an arm may have. */
const limitedClients: [string, ConnectionOptions][] = [
  ['a client without ECDSA', trialClients['a client without ECDSA']],
  ...(['1.2', '1.1', '1'] as const).map((version): [string, ConnectionOptions] => [
    `a client that stops at TLS ${Number(version).toFixed(1)}`,
    { maxVersion: `TLSv${version}` },
  ]),
  ['a client that insists on TLS 1.3', { minVersion: 'TLSv1.3' }],
  ...groups
    .filter(({ name }) => name !== hybridGroup)
    .map(({ name }): [string, ConnectionOptions] => [`a client that has only ${name}`, { ecdhCurve: name }]),
  ...ciphers.map(({ name }): [string, ConnectionOptions] => [
    `a client that has only ${name}`,
    { maxVersion: 'TLSv1.2', ciphers: `${name}:@SECLEVEL=0` },
  ]),
];

/** Sites beyond these are not tried. */
const mostSites = 20;
const aspects = ['certificate', 'version', 'key exchange', 'cipher'];

function describeSeen({ leaf, negotiated: [version = '', ...rest] }: ObservedHandshake, bundles: Bundles): string[] {
  const key = [...bundles.values()].find((bundle) => bundle.leaf.fingerprint256 === leaf)?.keyType;
  return [key ?? 'an unknown key', version.replace('TLSv', 'TLS '), ...rest];
}

/** What a client gets in the arm that it does not get in control, as words that follow the client. */
function changeFor(arm: string, [before, after]: Seen[], bundles: Bundles): string | undefined {
  if (!before || !after) return before === after ? undefined : `fails in ${before ? arm : controlArm} alone`;
  const [old, now] = [describeSeen(before, bundles), describeSeen(after, bundles)];
  const changes = aspects.flatMap((aspect, at) =>
    old[at] === now[at] ? [] : `${now[at]} in place of ${old[at]} as its ${aspect}`,
  );
  if (old[0] === now[0] && before.chain.join() !== after.chain.join())
    changes.unshift(`another ${now[0]} ${before.leaf === after.leaf ? 'chain' : 'certificate'}`);
  return changes.length > 0 ? `gets ${changes.join(', and ')}` : undefined;
}

async function differenceOf(
  arm: string,
  sites: readonly Site<unknown>[],
  visit: ShakeHands,
  bundles: Bundles,
): Promise<Omit<ArmDifference, 'arm'>> {
  const inBoth = ({ name, arms }: Site<unknown>, client: ConnectionOptions): Promise<Seen[]> =>
    Promise.all([controlArm, arm].map((one) => visit(arms[one], name, client)));
  let usual: Seen;
  for (const site of sites) {
    const seen = await inBoth(site, currentBrowser());
    const change = changeFor(arm, seen, bundles);
    if (change) return { kind: 'browsers', summary: `In ${arm}, a current browser ${change}.` };
    usual ??= seen[0];
  }
  if (!usual) throw new CheckError('a current browser fails in both');
  if (!hasGroup(hybridGroup)) throw new CheckError(`they are alike to this Node, which lacks ${hybridGroup}`);
  const same = `A current browser gets the same in ${arm} as in control: ${describeSeen(usual, bundles).slice(0, 3).join(', ')}.`;
  for (const [kind, client] of limitedClients) {
    for (const site of sites) {
      const change = changeFor(arm, await inBoth(site, client), bundles);
      if (change) return { kind: 'other_clients', summary: `${same} They differ for ${kind}, which ${change}.` };
    }
  }
  return {
    kind: 'none',
    summary: `${same} So does every other client that was tried, although they are configured to differ.`,
  };
}

function offersOf(config: Config, bundles: Bundles): { team?: TeamConfig; sites: Site<Omit<Offer, 'steers'>>[] } {
  const [paths, model] = [attachedPathsOf(config), surveyModel(config, bundles)];
  if (paths) {
    const team = new TeamConfig(paths.file, paths.workdir);
    const found = buildAttached(team, model, bundles).split.flatMap(({ sites }) => sites);
    const distinct = new Map(
      found.map(({ names, offers }) => [JSON.stringify(offers), { name: names[0]!, arms: offers }]),
    );
    return { team, sites: [...distinct.values()] };
  }
  const offers = Object.entries(config.experiment.arms).map(
    ([arm, { certificates }]) =>
      [arm, { certificates: rsaFirst(model, certificates), tlsParams: tlsParams(armTls(config, arm)) }] as const,
  );
  return { sites: experimentNames(model).map((name) => ({ name, arms: Object.fromEntries(offers) })) };
}

function readArms(config: Config, { env }: Surroundings): Bundles {
  const inspections = [...inspectEach(config, namesInUse(config), env, new Date())];
  return new Map(inspections.flatMap(([name, { bundle }]) => (bundle?.key ? [[name, bundle] as const] : [])));
}

async function tryArm(config: Config, around: Surroundings, arm: string): Promise<Omit<ArmDifference, 'arm'>> {
  const { arms } = config.experiment;
  const pair = {
    ...config,
    experiment: { ...config.experiment, arms: { [controlArm]: arms[controlArm]!, [arm]: arms[arm]! } },
  };
  if (config.edge.gateway) throw new CheckError("only the Gateway's pods have both arms' keys");
  const bundles = readArms(pair, around);
  const unread = namesInUse(pair).find((name) => !bundles.has(name));
  if (unread) throw new CheckError(`the certificate ${unread} cannot be read here`);
  const { team, sites } = offersOf(pair, bundles);
  const binary = (team && envoyOnPath(around)) ?? (await around.toolbox.find(pinnedEnvoy));
  if (!binary) throw new CheckError('this machine has no Envoy yet');
  const contexts = new Contexts(bundles);
  const served = sites.slice(0, mostSites).map(({ name, arms }) => ({
    name,
    arms: Object.fromEntries(Object.entries(arms).map(([one, offer]) => [one, contexts.addOffer(offer)])),
  }));
  const found = await contexts.serve({ binary, env: around.env }, team ?? { bootstrap: {} }, (visit) =>
    differenceOf(arm, served, visit, bundles),
  );
  const [here, there] = [arm, controlArm].map((one) => armTls(config, one).certificate_compression);
  if (found.kind === 'browsers' || here === there) return found;
  // Node cannot ask for compression.
  return {
    kind: 'browsers',
    summary: `By the config, ${here ? arm : controlArm} alone compresses its certificates for browsers.`,
  };
}

/** How the arm differs from control. Never throws: if no handshake can be made, the summary says why. */
export async function differenceFromControl(config: Config, around: Surroundings, arm: string): Promise<ArmDifference> {
  const ids = armIds(config);
  if (ids[arm] === ids[controlArm])
    return { arm, kind: 'a_a', summary: `This is an A/A test: ${arm} and control are configured alike.` };
  try {
    return { arm, ...(await tryArm(config, around, arm)) };
  } catch (error) {
    return {
      arm,
      kind: 'unknown',
      summary: `How ${arm} differs from control is not known: ${messageOf(error).split('\n')[0]}`,
    };
  }
}

export async function differencesFromControl(config: Config, around: Surroundings): Promise<ArmDifference[]> {
  const found = [];
  for (const arm of treatmentArms(config.experiment)) found.push(await differenceFromControl(config, around, arm));
  return found;
}

/**
 * Why the arm serves every client the same as control, if it does. Under the default settings, arms with different
 * kinds of key differ, and need no trial.
 */
export async function lackOfDifference(config: Config, around: Surroundings, arm: string): Promise<string | undefined> {
  const bundles = readArms(config, around);
  const keysOf = (one: string): string =>
    [...new Set(config.experiment.arms[one]!.certificates.map((name) => bundles.get(name)?.keyType))].sort().join();
  const hasSettings = [arm, controlArm].some((one) => config.experiment.arms[one]!.tls) || config.edge.tls;
  const isPlain = !hasSettings && config.edge.envoy_config === undefined;
  if (isPlain && keysOf(arm) !== keysOf(controlArm)) return undefined;
  const { kind, summary } = await differenceFromControl(config, around, arm);
  return kind === 'none' ? summary : undefined;
}
