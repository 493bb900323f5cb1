// Puts the experiment onto a team's config, with the certificates as they are on this machine.
import { isIPv6 } from 'node:net';
import type { Config } from '../../../model/config/index.ts';
import { controlArm } from '../../../model/record.ts';
import { attach, type Attached, digestOf, socketAddressOf } from '../../config/attach.ts';
import type { ExperimentModel, Message } from '../../config/model.ts';
import type { SplitListener } from '../../config/transform/bootstrap.ts';
import { type AttachedPaths, type Attachment, certificatePaths, recordsFile } from './folder.ts';
import { readEnvoyText, type TeamConfig } from './input.ts';

/** What `attach` decides once, and `up` keeps to. */
export type AttachChoices = Pick<Attachment, 'envoyMinor' | 'module' | 'certificates' | 'probes' | 'beacon'>;

export function modelOf(config: Config, edgeName: string, dir: string, choices: AttachChoices): ExperimentModel {
  const { envoyMinor, module, probes, beacon } = choices;
  const certificates = Object.entries(choices.certificates).map(
    ([name, { keyType, names }]) => [name, { keyType, names, ...certificatePaths(dir, name) }] as const,
  );
  return {
    config,
    edgeName,
    dir,
    envoyMinor,
    probes,
    beacon,
    certificates: Object.fromEntries(certificates),
    recorder: 'file' in module ? { kind: 'module', file: module.file } : { kind: 'stock' },
    logFile: recordsFile(dir),
  };
}

/** `leaves` has each certificate's DER, by the config's name. */
export function buildAttached(
  team: TeamConfig,
  model: ExperimentModel,
  leaves: Record<string, Buffer | undefined>,
): Attached {
  const control = model.config.experiment.arms[controlArm]!.certificates;
  const byLeaf = new Map(control.map((name) => [leaves[name]?.toString('base64'), name]));
  return attach(team, model, (context: Message) =>
    team
      .certificatesIn(context)
      .map((found) => ({ ...found, certificate: byLeaf.get(found.leaf.raw.toString('base64')) })),
  );
}

/** Changes when `attach` should be run again. Percents and the LDS file do not count: `up` follows those. */
export function inputsOf(config: Config, { file, workdir }: AttachedPaths): string {
  const { hostname, aliases, edge, experiment, beacon, rollout } = config;
  const arms = Object.entries(experiment.arms).map(([arm, settings]) => [arm, { ...settings, percent: undefined }]);
  const ours = [hostname, aliases, edge.module, { ...experiment, arms }, beacon.enabled, rollout.arm, workdir];
  return digestOf([ours, readEnvoyText(file, "Envoy's config")]);
}

export function describeListeners(split: readonly SplitListener[]): Attachment['listeners'] {
  return split.map(({ listener }) => {
    const address = socketAddressOf(listener);
    const host = address && (isIPv6(address.host) ? `[${address.host.replaceAll(':', '_')}]` : address.host);
    return { address, stats: `listener.${String(listener.stat_prefix ?? `${host}_${address?.port}`)}.` };
  });
}

/** By arm. Each distinct `tls_params` counts once, so that a new site does not start a new stage. */
export function describeTls(split: readonly SplitListener[]): Attachment['tls'] {
  const offers = split.flatMap(({ sites }) => sites.flatMap((site) => Object.entries(site.offers)));
  const byArm = [...Map.groupBy(offers, ([arm]) => arm)];
  return Object.fromEntries(
    byArm.map(([arm, own]) => [arm, [...new Set(own.map(([, { tlsParams }]) => JSON.stringify(tlsParams)))].sort()]),
  );
}
