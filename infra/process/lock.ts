import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, openSync } from 'node:fs';
import { dirname } from 'node:path';
import { CheckError, messageOf } from '../../model/errors.ts';
import { makePrivateDir } from '../files.ts';

export interface Lock {
  readonly descriptor: number;
  release(): void;
}

/**
 * Takes an exclusive lock, or gives undefined if another process still holds it after `waitMs`. The kernel drops the
 * lock when its process dies, so none goes stale. Node has no flock(2), so flock(1) locks a descriptor that we keep
 * open.
 */
export async function tryLock(path: string, waitMs = 0): Promise<Lock | undefined> {
  makePrivateDir(dirname(path));
  const descriptor = openSync(path, 'a', 0o600);
  const wait = waitMs > 0 ? ['-w', String(waitMs / 1000)] : ['-n'];
  try {
    const [code] = await once(
      spawn('flock', [...wait, '3'], { stdio: ['ignore', 'ignore', 'ignore', descriptor] }),
      'exit',
    );
    if (code === 0) return held(descriptor);
  } catch (error) {
    closeSync(descriptor);
    throw new CheckError(`cannot lock ${path}: ${messageOf(error)}`, 'firstflight needs flock, from util-linux.');
  }
  closeSync(descriptor);
  return undefined;
}

function held(descriptor: number): Lock {
  let released = false;
  return {
    descriptor,
    release() {
      // Closed only once: by a second call, the descriptor's number may belong to another file.
      if (!released) closeSync(descriptor);
      released = true;
    },
  };
}
