// The folder that firstflight shares with an Envoy that it does not run. It lies outside the data folder, so that
// Envoy starts whatever becomes of that. Inside it anyone may read; the folder's own permissions say who gets in.
import { chmodSync, closeSync, existsSync, fchmodSync, mkdirSync, openSync, readdirSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { type Bundle, normalised } from '../../../certs/read.ts';
import { readIfPresent } from '../../../infra/files.ts';
import type { Address } from '../../../model/address.ts';
import type { Config } from '../../../model/config/index.ts';
import { InputError } from '../../../model/errors.ts';
import type { ExperimentArms } from '../../../model/split.ts';
import type { AdminAddress, Marks } from '../../config/attach.ts';
import { stateLink } from '../../config/state.ts';
import { holdsFiles, keepStateMs, makeFolder, putFiles, swapFolder } from '../swap.ts';

export interface AttachedPaths {
  /** The team's Envoy config. */
  readonly file: string;
  readonly workdir: string;
  /** The shared folder. */
  readonly dir: string;
}

/** Undefined where firstflight runs its own Envoy. */
export function attachedPathsOf({ file, edge }: Pick<Config, 'file' | 'edge'>): AttachedPaths | undefined {
  if (edge.envoy_config === undefined) return undefined;
  const home = dirname(file);
  return {
    file: edge.envoy_config,
    workdir: edge.envoy_workdir ?? home,
    dir: edge.shared_dir ?? join(home, 'firstflight-envoy'),
  };
}

/** What the last `attach` or `render` put into Envoy's config. The folder's files must go on fitting that. */
export interface Attachment {
  /** The config that Envoy should run. */
  readonly out: string;
  readonly marks: Marks;
  /** Changes with the config files that it was made from. */
  readonly inputs: string;
  readonly envoyMinor: number;
  /** The module's file, or why there is none. */
  readonly module: { readonly file: string } | { readonly reason: string };
  /** The `moduleContract` of the release that attached. The first had none. */
  readonly contract?: number;
  readonly experiment: ExperimentArms;
  readonly certificates: Readonly<Record<string, { keyType: string; names: readonly string[] }>>;
  /** By arm: anything that changes when its TLS settings do. */
  readonly tls: Readonly<Record<string, unknown>>;
  /** The split listeners. `stats` is how the names of their statistics start. */
  readonly listeners: readonly { readonly address: Address | undefined; readonly stats: string }[];
  readonly probes: Readonly<Record<string, Address>>;
  readonly beacon: Address | undefined;
  readonly admin: AdminAddress;
}

export const attachmentFile = 'attached.json';

export function readAttachment(dir: string): Attachment | undefined {
  try {
    return (JSON.parse(readIfPresent(join(dir, attachmentFile)) ?? 'null') as Attachment | null) ?? undefined;
  } catch (error) {
    if (error instanceof SyntaxError) return undefined;
    throw error;
  }
}

export function saveAttachment(dir: string, attachment: Attachment): void {
  putFiles(dir, { [attachmentFile]: `${JSON.stringify(attachment, null, 2)}\n` }, 'shared');
}

export const recordsDir = (dir: string): string => join(dir, 'records');
export const recordsFile = (dir: string): string => join(recordsDir(dir), 'edge.jsonl');

/** An empty log that Envoy may write, whichever user it is. */
export function createLog(path: string): void {
  const descriptor = openSync(path, 'wx');
  fchmodSync(descriptor, 0o666);
  closeSync(descriptor);
}

export function prepareFolder(dir: string): void {
  if (/[:)%]/.test(dir)) {
    throw new InputError(
      `${dir} has a colon, a closing bracket or a percent sign, which Envoy's config cannot hold`,
      'Set edge.shared_dir.',
    );
  }
  if (
    existsSync(dir) &&
    !existsSync(recordsDir(dir)) &&
    readdirSync(dir).some((name) => name !== 'lost+found' && name !== '.gitignore')
  ) {
    throw new InputError(`${dir} holds files that attach did not write`, 'Set edge.shared_dir to a folder of its own.');
  }
  if (!existsSync(dir)) {
    makeFolder(dirname(dir), 'shared');
    mkdirSync(dir, { mode: 0o700 });
    putFiles(dir, { '.gitignore': '*\n' }, 'shared');
  }
  if (!existsSync(recordsDir(dir))) {
    mkdirSync(recordsDir(dir));
    chmodSync(recordsDir(dir), 0o777);
  }
  if (!existsSync(recordsFile(dir))) createLog(recordsFile(dir));
}

/** The folder that Envoy watches for a certificate, and the copies in it. */
export function certificatePaths(
  dir: string,
  name: string,
): Record<'watchedDirectory' | 'chainFile' | 'keyFile', string> {
  const watchedDirectory = join(dir, 'certificates', name);
  const copy = (file: string): string => join(watchedDirectory, 'current', file);
  return { watchedDirectory, chainFile: copy('fullchain.pem'), keyFile: copy('privkey.pem') };
}

/** Makes Envoy read a certificate again if it has changed. It reads control's from its own files, so those keys stay there. */
export function shareCertificate(dir: string, name: string, bundle: Bundle, isControl: boolean): void {
  const { fullchainPem, keyPem } = normalised(bundle);
  const link = dirname(certificatePaths(dir, name).chainFile);
  const files = { 'fullchain.pem': fullchainPem, ...(!isControl && { 'privkey.pem': keyPem }) };
  if (!holdsFiles(link, files)) swapFolder(link, files, 'shared', 0);
}

/** Puts a split's files in force, unless they are. */
export function swapState(dir: string, files: Record<string, string>): void {
  const link = join(dir, stateLink);
  if (!holdsFiles(link, files)) swapFolder(link, files, 'shared', keepStateMs);
}
