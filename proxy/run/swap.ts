// Files that a running Envoy reads, replaced so that it never sees half of a change.
import { randomBytes } from 'node:crypto';
import { chmodSync, chownSync, existsSync, mkdirSync, renameSync, rmSync, statSync, symlinkSync } from 'node:fs';
import { dirname } from 'node:path';
import { readIfPresent, writeAtomically } from '../../infra/files.ts';

/** A file's owner, group and mode. An owner or a group of -1 is left unchanged. */
export interface FileAccess {
  readonly uid: number;
  readonly gid: number;
  readonly mode: number;
}

/** The permissions of a file without secrets. The shared folder's own permissions decide who can reach it. */
export const publicAccess: FileAccess = { uid: -1, gid: -1, mode: 0o644 };
export const privateAccess: FileAccess = { uid: -1, gid: -1, mode: 0o600 };

/** Creates a folder and its parents with mode 755, whatever the umask. A folder that exists keeps its mode. */
export function makeFolder(path: string): void {
  if (existsSync(path)) return;
  makeFolder(dirname(path));
  mkdirSync(path, { recursive: true });
  chmodSync(path, 0o755);
}

export function hasAccess(path: string, { uid, gid, mode }: FileAccess): boolean {
  const stats = statSync(path, { throwIfNoEntry: false });
  if (!stats) return false;
  return (stats.mode & 0o7777) === mode && [-1, stats.uid].includes(uid) && [-1, stats.gid].includes(gid);
}

export function setAccess(path: string, { uid, gid, mode }: FileAccess): void {
  if (uid !== -1 || gid !== -1) chownSync(path, uid, gid);
  chmodSync(path, mode);
}

export const holds = (path: string, content: string, access: FileAccess): boolean =>
  hasAccess(path, access) && readIfPresent(path) === content;

/** Replaces a file atomically. Its permissions are set before the rename, since Envoy reads it at once. */
export function replaceFile(path: string, content: string | Buffer, access = publicAccess): void {
  makeFolder(dirname(path));
  writeAtomically(path, content, 0o600, (draft) => setAccess(draft, access));
}

/** Replaces a file only if it differs, since any replacement makes Envoy rebuild its listeners or TLS contexts. */
export function putFile(path: string, content: string, access = publicAccess): void {
  if (!holds(path, content, access)) replaceFile(path, content, access);
}

/** Points a link at `target` in one rename. */
export function replaceLink(link: string, target: string): void {
  const fresh = `${link}.${randomBytes(4).toString('hex')}`;
  symlinkSync(target, fresh);
  try {
    renameSync(fresh, link);
  } finally {
    rmSync(fresh, { force: true });
  }
}
