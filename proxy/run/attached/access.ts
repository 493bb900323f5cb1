// Who may enter the shared folder. It holds private keys and visitors' addresses, and Envoy may run as another user.
import { chmodSync, chownSync, realpathSync, statSync } from 'node:fs';
import { dirname } from 'node:path';
import { run } from '../../../infra/process/child.ts';
import { shellWord } from '../../../infra/shell.ts';

function isOpenToAll(path: string, bit = 0o004): boolean {
  return (statSync(path).mode & bit) !== 0 && (path === '/' || isOpenToAll(dirname(path), 0o001));
}

/** The group through which another user reads this key, if there seems to be one. */
async function readersOf(keyFile: string): Promise<number | undefined> {
  const { uid, gid, mode } = statSync(keyFile);
  // A key that anyone may read says nothing about its group.
  if ((mode & 0o044) === 0o040) return gid;
  if (uid === process.getuid?.() || uid === 0) return undefined;
  const { code, stdout } = await run('id', ['-g', String(uid)], { mayFail: true });
  return code === 0 ? Number(stdout) : gid;
}

/**
 * Envoy can read the keys that it serves today, so the folder admits their readers, and everyone only if everyone can
 * read all the keys anyway. Permissions that are no longer the first ones are the user's. Says who can get in.
 */
export async function admitEnvoy(dir: string, present: readonly string[], all: readonly string[]): Promise<string> {
  if ((statSync(dir).mode & 0o777) === 0o700) {
    const group = await readersOf(present[0]!);
    try {
      if (group !== undefined) {
        chownSync(dir, -1, group);
        chmodSync(dir, 0o750);
      } else if (all.every((file) => isOpenToAll(realpathSync(file)))) chmodSync(dir, 0o755);
    } catch {
      // This user is not in that group. The sentence below says what to do.
    }
  }
  const { mode, gid } = statSync(dir);
  if (mode & 0o001) return `Every user of this machine can read ${dir}, with its keys and addresses.`;
  const who = mode & 0o010 ? `You and the group ${gid}` : 'Only you';
  const command = `chgrp GROUP ${shellWord(dir)} && chmod 750 ${shellWord(dir)}`;
  return `${who} can enter ${dir}. If Envoy runs as someone else, it does not start until you let it in: ${command}`;
}
