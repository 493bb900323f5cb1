// Who may do what in the shared folder. It holds private keys and visitors' addresses, and Envoy may run as another user.
//
// The folder's own mode lets Envoy in. Only Envoy's user or group may write in `records/`, `envoys/` and `lds/`. A copy of
// a secret has the readers of its original.
import { existsSync, mkdirSync, readdirSync, realpathSync, type Stats, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { listeningSockets } from '../../infra/process/proc.ts';
import { shellWord } from '../../infra/shell.ts';
import { socketsDir } from './folder.ts';
import { type FileAccess, hasAccess, setAccess } from './swap.ts';

const isRoot = (): boolean => process.getuid?.() === 0;
const mayGiveTo = (gid: number): boolean =>
  isRoot() || [process.getgid?.(), ...(process.getgroups?.() ?? [])].includes(gid);

/**
 * The ancestors of `file` that are not ancestors of `place`. Common ones restrict the file and a copy in `place` alike.
 */
function foldersGuarding(file: string, place: string): string[] {
  const folder = dirname(file);
  return join(place, '/').startsWith(join(folder, '/')) ? [] : [folder, ...foldersGuarding(folder, place)];
}

/** Whether a file's mode grants a permission to the members of group `gid`, or to everybody if that is undefined. */
function grants(stats: Stats, gid: number | undefined, permission: number): boolean {
  return ((stats.gid === gid ? stats.mode >> 3 : stats.mode) & permission) !== 0;
}

/** Envoy's user and group, as the shared folder's ownership records them. */
function envoyIn(dir: string): { uid: number; gid: number | undefined } {
  const { mode, gid } = statSync(dir);
  return { uid: statSync(socketsDir(dir)).uid, gid: (mode & 0o040) !== 0 && (mode & 0o004) === 0 ? gid : undefined };
}

/**
 * The permissions for a copy of `source` in `place`. Envoy's user may read it, and otherwise only readers of `source`.
 */
export function accessLike(source: string, dir: string, place = dirname(realpathSync(dir))): FileAccess {
  const [real, envoy] = [realpathSync(source), envoyIn(dir)];
  const own = statSync(real);
  const folders = foldersGuarding(real, realpathSync(place)).map((folder) => statSync(folder));
  const isOpenTo = (gid?: number): boolean => grants(own, gid, 0o4) && folders.every((one) => grants(one, gid, 0o1));
  const uid = isRoot() ? envoy.uid || own.uid : -1;
  if (isOpenTo()) return { uid, gid: -1, mode: 0o644 };
  const groups = [envoy.gid, own.gid, ...folders.map(({ gid }) => gid)];
  const gid = groups.find((group) => group !== undefined && mayGiveTo(group) && isOpenTo(group));
  return gid === undefined ? { uid, gid: -1, mode: 0o600 } : { uid, gid, mode: 0o640 };
}

/** Permissions that let Envoy read a file whatever its original's are. They are for lab keys, which protect nothing. */
export function accessForEnvoy(dir: string): FileAccess {
  const { uid, gid } = envoyIn(dir);
  const isShared = gid !== undefined && mayGiveTo(gid);
  return { uid: isRoot() ? uid : -1, gid: isShared ? gid : -1, mode: isShared ? 0o640 : 0o600 };
}

/** Whether Envoy can read a file with these permissions, unless it runs as root. */
export function reachesEnvoy({ uid, gid, mode }: FileAccess, dir: string): boolean {
  const envoy = envoyIn(dir);
  return envoy.gid === undefined || (mode & 0o004) !== 0 || gid === envoy.gid || (uid > 0 && uid === envoy.uid);
}

/** Opens the folders that the module writes in to Envoy's user and to the shared folder's group, and to no one else. */
export function openToEnvoy(dir: string): void {
  const lds = existsSync(join(dir, 'lds')) ? readdirSync(join(dir, 'lds')).map((name) => join(dir, 'lds', name)) : [];
  const { uid, gid } = envoyIn(dir);
  // With setgid, the files that the module creates get the folder's group, through which `up` can reach them.
  const access = {
    uid: isRoot() ? uid : -1,
    gid: gid ?? process.getgid?.() ?? -1,
    mode: gid === undefined ? 0o2700 : 0o2770,
  };
  for (const path of [socketsDir(dir), join(dir, 'records'), ...lds].filter(existsSync)) {
    // LDS folders are readable by all, since Envoy cannot start without its listeners. The file has its own
    // permissions.
    const wanted = lds.includes(path) ? { ...access, mode: access.mode | 0o055 } : access;
    if (!hasAccess(path, wanted) && mayGiveTo(access.gid)) setAccess(path, wanted);
  }
}

/**
 * Opens the shared folder to the user who listens on `ports` now, and to whoever can read the key that Envoy serves. A
 * group that the operator has set on the folder is kept. Returns a message that says who has access.
 */
export function admitEnvoy(dir: string, keyFile: string, ports: readonly number[]): string {
  mkdirSync(join(dir, 'records'), { recursive: true, mode: 0o700 });
  const key = statSync(keyFile);
  const listening = listeningSockets(process.pid).find(({ port }) => ports.includes(port))?.uid;
  const user = isRoot() ? listening || envoyIn(dir).uid || key.uid : 0;
  // A key that anyone may read says nothing about its group.
  const keyGroup = (key.mode & 0o044) === 0o040 && mayGiveTo(key.gid) ? key.gid : undefined;
  const group = envoyIn(dir).gid ?? keyGroup;
  if (user > 0) setAccess(socketsDir(dir), { uid: user, gid: -1, mode: 0o2700 });
  if (group !== undefined || user > 0) {
    const mode = (group === undefined ? 0o700 : 0o750) | (user > 0 ? 0o011 : 0);
    setAccess(dir, { uid: -1, gid: group ?? -1, mode });
  }
  openToEnvoy(dir);
  const others = [...(user > 0 ? [`the user ${user}`] : []), ...(group === undefined ? [] : [`the group ${group}`])];
  const who = others.length > 0 ? ['You', ...others].join(' and ') : 'Only you';
  const command = `chgrp GROUP ${shellWord(dir)} && chmod 750 ${shellWord(dir)}`;
  const isShutOut = !isRoot() && group === undefined && ![undefined, 0, process.getuid?.()].includes(listening);
  const other = isShutOut ? `Envoy runs as the user ${listening}, so` : 'If Envoy runs as someone else,';
  return `${who} can use ${dir}. ${other} it does not start until you let it in, and attach again: ${command}`;
}
