// Envoy reads a team's LDS file through a symlink to our copy, which has the experiment. Each change to their file gets
// a new copy. While `up` is not running, the module points the symlink at their file; see module/src/listeners.rs.
import { readdirSync, readlinkSync, rmSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import type { Bundle } from '../../certs/read.ts';
import { describeFailure, InputError } from '../../model/errors.ts';
import type { Attached } from '../config/attach.ts';
import { accessLike, openToEnvoy } from './access.ts';
import { buildAttached, moduleRelease } from './attached/build.ts';
import { TeamConfig, versionOf } from './attached/input.ts';
import type { Attachment } from './folder.ts';
import { holds, makeFolder, publicAccess, putFile, replaceFile, replaceLink } from './swap.ts';

const retryMs = 5000;

function targetOf(link: string): string | undefined {
  try {
    return readlinkSync(link);
  } catch {
    return undefined;
  }
}

function versionIfReadable(file: string): string | undefined {
  try {
    return versionOf(file);
  } catch {
    return undefined;
  }
}

/** Writes the SDS files. One with an inline key or password gets the readers of the config file that it came from. */
export function shareSecrets(dir: string, team: TeamConfig, { secrets }: Attached): void {
  const discovered = JSON.stringify(team.lds?.response ?? '');
  for (const [path, text] of Object.entries(secrets)) {
    const inline = [...text.matchAll(/"inline_?(?:string|bytes)": (".*")/gi)].map(([, value]) => value!);
    const source = team.lds && inline.every((value) => discovered.includes(value)) ? team.lds.file : team.file;
    putFile(join(dir, path), text, inline.length > 0 ? accessLike(source, dir) : publicAccess);
  }
}

/** Writes what the attached config names besides the certificates. */
export function shareListeners(dir: string, team: TeamConfig, attached: Attached): void {
  shareSecrets(dir, team, attached);
  const { lds } = attached;
  if (!lds) return;
  const { file, version } = team.lds!;
  // What was read is out of date, and Envoy may have the newer listeners already.
  if (targetOf(lds.link) !== undefined && versionOf(file) !== version) return;
  const home = dirname(lds.link);
  makeFolder(home);
  openToEnvoy(dir);
  const copy = [join(home, version), `${JSON.stringify(lds.response, null, 2)}\n`, accessLike(file, dir)] as const;
  if (holds(...copy) && targetOf(lds.link) === version) return;
  replaceFile(...copy);
  replaceLink(lds.link, version);
  for (const name of readdirSync(home))
    if (name.startsWith('from-') && name !== version) rmSync(join(home, name), { force: true });
}

export class ListenerFile {
  /** Why Envoy serves the team's listeners without the experiment, if it does. */
  problem: string | undefined;
  /** The file's inode, mtime and size at the last poll, and its version once it has stayed unchanged for one poll. */
  #stamp = '';
  #version: string | undefined;
  #failed: { version: string; at: number } | undefined;

  follow(attachment: Attachment | undefined, bundles: ReadonlyMap<string, Bundle>): void {
    const { source, model, copied } = attachment ?? {};
    const stats = source?.lds && statSync(source.lds.file, { throwIfNoEntry: false });
    if (!source?.lds || !model || !stats) return void (this.problem = undefined);
    const { file, link } = source.lds;
    const stamp = [file, stats.ino, stats.mtimeMs, stats.size].join();
    const isSettled = stamp === this.#stamp;
    this.#stamp = stamp;
    // A file that cannot be read here has its stamp as its version, and Envoy gets it unchanged.
    const version = (this.#version = isSettled ? (this.#version ?? versionIfReadable(file) ?? stamp) : undefined);
    if (version === undefined) return;
    if (targetOf(link) === version) return void (this.problem = this.#failed = undefined);
    const isKnown = this.#failed?.version === version;
    if (isKnown && performance.now() - this.#failed!.at < retryMs) return;
    try {
      if (source.release !== moduleRelease())
        throw new InputError('another release of firstflight attached this Envoy');
      const team = new TeamConfig(source.file, source.workdir);
      const attached = buildAttached(team, model, bundles);
      if (attached.lds?.link !== link || attached.copied.some((name) => !copied!.includes(name))) {
        throw new InputError('they need attach to be run again');
      }
      shareListeners(model.dir, team, attached);
      this.problem = this.#failed = undefined;
    } catch (error) {
      // The team's change matters more than the experiment, so Envoy gets their file unchanged.
      if (!isKnown) replaceLink(link, file);
      this.#failed = { version, at: performance.now() };
      this.problem = `The listeners of ${file} are served without the experiment: ${describeFailure(error)}`;
    }
  }
}
