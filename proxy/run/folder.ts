// The folder that firstflight shares with Envoy, whoever runs that. docs/internals/edge.md says what is in it.
import { existsSync, mkdirSync, readdirSync, realpathSync, rmSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { abortsDir, markAbort } from '../../experiment/stages/aborts.ts';
import { readIfPresent } from '../../infra/files.ts';
import type { Address } from '../../model/address.ts';
import { InputError } from '../../model/errors.ts';
import type { ExperimentModel, Message } from '../config/model.ts';
import type { SplitState } from '../config/state.ts';
import { makeFolder, putFile } from './swap.ts';

/** What a pod's sidecar last found of Envoy Gateway's patch. */
export type PatchState =
  | { readonly state: 'unchecked' }
  | { readonly state: 'faulty'; readonly problem: string }
  | {
      readonly state: 'applied';
      /** The value for the state's `offers`. */
      readonly offers: Readonly<Record<string, Message>>;
      /** The copied certificates that Envoy has read. */
      readonly loaded: readonly string[];
    };

/** The inputs of the config that Envoy should run. The shared folder's files must stay consistent with them. */
export interface Attachment {
  readonly model: ExperimentModel;
  /** The path of firstflight.yaml. `rollout abort` finds this folder by it, even if the file's content has changed. */
  readonly configFile: string;
  /** The path of the config that Envoy should run, and the mark that an Envoy reports when it runs it. */
  readonly out: string;
  readonly mark: string;
  /** The certificates that Envoy reads from copies here, keys included. */
  readonly copied: readonly string[];
  /** Whether another arm may take control's clients while control's certificate is bad. */
  readonly canMoveControl: boolean;
  /** By arm: anything that changes when its TLS settings do. */
  readonly tls: Readonly<Record<string, unknown>>;
  /** The addresses of the split listeners. */
  readonly listeners: readonly Address[];
  /** The state of the patch, in a pod of Envoy Gateway. */
  readonly patch?: PatchState;
  /** Where the config came from, if it is a team's own. */
  readonly source?: {
    readonly file: string;
    readonly workdir: string;
    /** The digests of the config files and of the module's source. */
    readonly inputs: string;
    readonly release: string;
    readonly lds: { readonly file: string; readonly link: string } | undefined;
  };
}

const attachmentFile = (dir: string): string => join(dir, 'attached.json');
const stateFile = (dir: string): string => join(dir, 'split.json');
export const socketsDir = (dir: string): string => join(dir, 'envoys');
export const upLockOf = (dir: string): string => join(dir, 'shared.lock');

function readJson(file: string): Partial<Record<string, unknown>> | undefined {
  try {
    return (JSON.parse(readIfPresent(file) ?? 'null') as Record<string, unknown> | null) ?? undefined;
  } catch (error) {
    if (error instanceof SyntaxError) return undefined;
    throw error;
  }
}

/**
 * Reads the attachment. Undefined if there is none, or if the folder has format 20, which only `attach` can upgrade.
 */
export function readAttachment(dir: string): Attachment | undefined {
  const found = readJson(attachmentFile(dir));
  return found?.model ? (found as unknown as Attachment) : undefined;
}

/** The team's LDS file, while Envoy reads it as they wrote it, without the experiment. */
export function unsplitListenerFile(dir: string): string | undefined {
  const lds = readAttachment(dir)?.source?.lds;
  if (!lds || !existsSync(lds.link) || !existsSync(lds.file)) return undefined;
  return realpathSync(lds.link) === realpathSync(lds.file) ? lds.file : undefined;
}

export const hasOlderFormat = (dir: string): boolean => readJson(attachmentFile(dir))?.marks !== undefined;

/** The loopback ports in the config that Envoy was last given, in any format of the folder. */
export function readPorts(dir: string): Partial<Pick<ExperimentModel, 'probes' | 'beacon'>> {
  return readAttachment(dir)?.model ?? (readJson(attachmentFile(dir)) as Partial<ExperimentModel> | undefined) ?? {};
}

export function saveAttachment(dir: string, attachment: Attachment): void {
  putFile(attachmentFile(dir), `${JSON.stringify(attachment, null, 2)}\n`);
}

export function readState(dir: string): SplitState | undefined {
  const found = readJson(stateFile(dir));
  return found?.arms && found.withheld ? (found as unknown as SplitState) : undefined;
}

export function saveState(dir: string, state: SplitState): void {
  markAbort(dir, state.experiment, 0);
  putFile(stateFile(dir), `${JSON.stringify(state)}\n`);
}

/** Removes the state. Everyone then gets control, and records belong to no stage. */
export const removeState = (dir: string): void => rmSync(stateFile(dir), { force: true });

/** Makes the folder for its owner alone, unless it exists. `access.ts` lets Envoy's user in. */
export function prepareFolder(dir: string): void {
  if (!existsSync(dir)) {
    makeFolder(dirname(dir));
    mkdirSync(dir, { mode: 0o700 });
  }
  for (const path of [abortsDir(dir), join(dir, 'certificates')]) makeFolder(path);
  mkdirSync(socketsDir(dir), { recursive: true, mode: 0o700 });
}

/** Refuses a folder that is in use for something else. */
export function requireOwnFolder(dir: string): void {
  const isOurs = (name: string): boolean => ['lost+found', '.gitignore', 'shared.lock'].includes(name);
  if (!existsSync(dir) || existsSync(join(dir, 'records')) || readdirSync(dir).every(isOurs)) return;
  throw new InputError(`${dir} holds files that attach did not write`, 'Set edge.shared_dir to a folder of its own.');
}

/** Removes the certificates, modules and LDS files that none of `kept` names. Unused copies may still hold keys. */
export function removeUnused(dir: string, kept: readonly Attachment[]): void {
  const used = kept.flatMap(({ model, source }) => [
    ...Object.keys(model.certificates).map((name) => join(dir, 'certificates', name)),
    model.module,
    ...(source?.lds ? [dirname(source.lds.link)] : []),
  ]);
  for (const folder of ['certificates', 'modules', 'lds'].map((name) => join(dir, name)).filter(existsSync)) {
    const paths = readdirSync(folder).map((name) => join(folder, name));
    for (const path of paths.filter((one) => !used.includes(one))) rmSync(path, { recursive: true, force: true });
  }
}
