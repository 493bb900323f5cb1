// Files that a running Envoy reads, replaced so that it never sees half of a change.
import { chmodSync, existsSync, lstatSync, mkdirSync, mkdtempSync, readdirSync, renameSync, rmSync } from 'node:fs';
import { symlinkSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { readIfPresent, writeAtomically } from '../../infra/files.ts';

/** `shared` files can be read by anyone who can enter the folder above them, such as an Envoy of another user. */
export type Readers = 'owner' | 'shared';

/** The modes do not depend on the umask. A folder that exists keeps its own. */
export function makeFolder(path: string, readers: Readers): void {
  if (existsSync(path)) return;
  makeFolder(dirname(path), readers);
  mkdirSync(path, { recursive: true, mode: 0o700 });
  if (readers === 'shared') chmodSync(path, 0o755);
}

/** A file that is right already is left alone: Envoy would build its listeners or TLS contexts anew. */
export function putFiles(dir: string, files: Record<string, string | Buffer>, readers: Readers): void {
  for (const [name, content] of Object.entries(files)) {
    const path = join(dir, name);
    if (typeof content === 'string' && readIfPresent(path) === content) continue;
    makeFolder(dirname(path), readers);
    // Envoy reads a file the moment that it has its name, so the mode comes first.
    const draft = `${path}.${process.pid}.new`;
    writeAtomically(draft, content);
    if (readers === 'shared') chmodSync(draft, 0o644);
    renameSync(draft, path);
  }
}

export function holdsFiles(dir: string, files: Record<string, string>): boolean {
  return Object.entries(files).every(([name, content]) => readIfPresent(join(dir, name)) === content);
}

/** How long a replaced state folder is kept: Envoy may still be reading it. */
export const keepStateMs = 60_000;

/** Points `link` at a new folder with these files, in one rename. Earlier folders go once they are `keepMs` old. */
export function swapFolder(link: string, files: Record<string, string>, readers: Readers, keepMs: number): void {
  const home = dirname(link);
  makeFolder(home, readers);
  const fresh = mkdtempSync(join(home, 'v'));
  try {
    if (readers === 'shared') chmodSync(fresh, 0o755);
    putFiles(fresh, files, readers);
    symlinkSync(basename(fresh), join(fresh, 'link'));
    renameSync(join(fresh, 'link'), link);
  } catch (error) {
    rmSync(fresh, { recursive: true, force: true });
    throw error;
  }
  for (const path of readdirSync(home).map((name) => join(home, name))) {
    const stats = lstatSync(path, { throwIfNoEntry: false });
    if (path === link || path === fresh || !stats || Date.now() - stats.mtimeMs < keepMs) continue;
    rmSync(path, { recursive: true, force: true });
  }
}
