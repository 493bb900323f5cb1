// Envoy reads the attached copy of a team's LDS file, so their changes to the original must be carried over.
import { readIfPresent } from '../../../infra/files.ts';
import type { Config } from '../../../model/config/index.ts';
import { InputError, messageOf } from '../../../model/errors.ts';
import { ldsFileOf, moduleContract } from '../../config/attach.ts';
import { ModuleUnfitError } from '../../config/module.ts';
import type { ServedCertificate } from '../certificates.ts';
import { putFiles } from '../swap.ts';
import { buildAttached, modelOf } from './build.ts';
import type { AttachedPaths, Attachment } from './folder.ts';
import { TeamConfig } from './input.ts';

export class ListenerFile {
  readonly #config: Config;
  readonly #edgeName: string;
  readonly #paths: AttachedPaths;
  /** Null if their config has no LDS file. */
  #file: string | null | undefined;
  #attachment: Attachment | undefined;
  /** Its text at the last look, and when it was last carried over. */
  #seen: string | undefined;
  #carried: string | undefined;
  #problem: string | undefined;

  constructor(config: Config, edgeName: string, paths: AttachedPaths) {
    this.#config = config;
    this.#edgeName = edgeName;
    this.#paths = paths;
  }

  /** Why Envoy has their listeners without the experiment. */
  get problem(): string | undefined {
    return this.#problem;
  }

  /** `fits` says that the config's experiment is the attached one. A file counts once it has stood still for a look. */
  follow(attachment: Attachment, fits: boolean, served: Record<string, ServedCertificate>): void {
    const { file, workdir, dir } = this.#paths;
    if (attachment !== this.#attachment) this.#file = new TeamConfig(file, workdir).lds?.file ?? null;
    this.#attachment = attachment;
    const text = this.#file ? readIfPresent(this.#file) : undefined;
    const isSettled = text === this.#seen;
    this.#seen = text;
    if (!isSettled || text === undefined || (text === this.#carried && !this.#problem)) return;
    const isOurRelease = attachment.contract === moduleContract;
    // At the start, what was written for another experiment or by another release is as new as this file.
    if (!(fits && isOurRelease) && this.#carried === undefined) return void (this.#carried = text);
    const team = new TeamConfig(file, workdir);
    try {
      if (!fits) throw new InputError(`${this.#config.file} has another experiment than the attached one`);
      if (!isOurRelease) throw new InputError('another release of firstflight attached this Envoy');
      const leaves = Object.fromEntries(Object.entries(served).map(([name, { chainDer }]) => [name, chainDer[0]]));
      const { files } = buildAttached(team, modelOf(this.#config, this.#edgeName, dir, attachment), leaves);
      putFiles(dir, files, 'shared');
      this.#problem = undefined;
    } catch (error) {
      if (!(error instanceof InputError || error instanceof ModuleUnfitError)) throw error;
      // Their change matters more than the experiment.
      const theirs = `${JSON.stringify(team.lds?.response, null, 2)}\n`;
      putFiles(dir, { [ldsFileOf(attachment.contract)]: theirs }, 'shared');
      this.#problem = `The listeners of ${this.#file} are served without the experiment: ${messageOf(error)}`;
    }
    this.#carried = text;
  }
}
