// Puts the experiment onto a team's config, with the certificates as they are on this machine.
import type { Bundle } from '../../../certs/read.ts';
import { packagePath } from '../../../infra/files.ts';
import { hashSources } from '../../../infra/tools/cached.ts';
import type { Config } from '../../../model/config/index.ts';
import { controlArm } from '../../../model/record.ts';
import { attach, type Attached, type FoundCertificate } from '../../config/attach.ts';
import { digestOf, type ExperimentModel, type Message } from '../../config/model.ts';
import type { EnvoyConfig, SplitListener } from '../../config/transform/bootstrap.ts';
import { readEnvoyText, type TeamConfig } from './input.ts';
import type { AttachedPaths } from './paths.ts';

/** The team's config with the experiment added. `config` may replace it with another that names the same files. */
export function buildAttached(
  team: TeamConfig,
  model: ExperimentModel,
  bundles: ReadonlyMap<string, Bundle>,
  config: EnvoyConfig = team,
): Attached {
  return attach(config, model, namedCertificatesIn(team, model, bundles));
}

/**
 * Finds the certificates of a `common_tls_context`, each with its name under `certificates`. If one is listed under
 * several names, control's wins.
 */
export function namedCertificatesIn(
  team: TeamConfig,
  { config, former = {} }: ExperimentModel,
  bundles: ReadonlyMap<string, Bundle>,
): (context: Message) => FoundCertificate[] {
  const inArms = [...bundles.keys(), ...config.experiment.arms[controlArm]!.certificates];
  const byLeaf = new Map([
    ...Object.entries(former).map(([name, file]) => [team.leafIn(file)?.fingerprint256, name] as const),
    ...inArms.map((name) => [bundles.get(name)?.leaf.fingerprint256, name] as const),
  ]);
  return (context) =>
    team.certificatesIn(context).map((found) => ({ ...found, certificate: byLeaf.get(found.leaf.fingerprint256) }));
}

let release: string | undefined;

/** A digest of the module's source. Listeners that one release writes may not suit the module of another. */
export const moduleRelease = (): string => (release ??= hashSources(packagePath('proxy/module')));

/**
 * A digest of the inputs that require a new `attach` when they change. Percents, exclusions and the LDS file are left
 * out, since `up` follows those.
 */
export function inputsOf(config: Config, { file, workdir }: Pick<AttachedPaths, 'file' | 'workdir'>): string {
  const { hostname, aliases, edge, experiment, beacon, rollout } = config;
  const arms = Object.entries(experiment.arms).map(([arm, settings]) => [arm, { ...settings, percent: undefined }]);
  const ours = [hostname, aliases, edge.name, experiment.name, arms, beacon.enabled, rollout.arm, workdir];
  return digestOf([ours, readEnvoyText(file, "Envoy's config")]);
}

/** Each arm's `tls_params`. Duplicates are dropped, so that adding a site does not start a new stage. */
export function describeTls(split: readonly SplitListener[]): Record<string, string[]> {
  const offers = split.flatMap(({ sites }) => sites.flatMap((site) => Object.entries(site.offers)));
  const byArm = [...Map.groupBy(offers, ([arm]) => arm)];
  return Object.fromEntries(
    byArm.map(([arm, own]) => [arm, [...new Set(own.map(([, { tlsParams }]) => JSON.stringify(tlsParams)))].sort()]),
  );
}
