// How other commands get the status of a running `up`.
import { createHash } from 'node:crypto';
import { existsSync, lstatSync, realpathSync } from 'node:fs';
import { join } from 'node:path';
import { CheckError, messageOf } from '../../model/errors.ts';
import type { StackStatus } from '../../model/status.ts';
import { readAnswer, serveAnswer } from './socket.ts';

/** The folder for Unix sockets. A socket's path has at most 107 bytes, so a deep data folder keeps them under /tmp. */
export function socketDirOf(dataDir: string): string {
  const inside = join(realpathSync(dataDir), 'run');
  if (Buffer.byteLength(inside) <= 80) return inside;
  const outside = `/tmp/firstflight-${createHash('sha256').update(inside).digest('hex').slice(0, 16)}`;
  const stats = lstatSync(outside, { throwIfNoEntry: false });
  if (
    stats &&
    !(stats.isDirectory() && [lstatSync(realpathSync(dataDir)).uid, process.getuid?.()].includes(stats.uid))
  ) {
    throw new CheckError(`${outside} belongs to another user`, 'Remove it, or use a shorter data_dir.');
  }
  return outside;
}

const socketOf = (dataDir: string): string => join(socketDirOf(dataDir), 'status.sock');

/** Serves the status, and returns a function that stops. The caller holds the data folder's lock. */
export const serveStatus = (dataDir: string, status: () => Promise<StackStatus>): Promise<() => void> =>
  serveAnswer(socketOf(dataDir), status);

/** Undefined if `up` is not running. */
export async function readStatus(
  { data_dir }: { readonly data_dir: string },
  withinMs = 30_000,
): Promise<StackStatus | undefined> {
  if (!existsSync(data_dir)) return undefined;
  return readAnswer<StackStatus>(socketOf(data_dir), withinMs).catch((error) => {
    throw new CheckError(`the firstflight that runs in ${data_dir} does not answer: ${messageOf(error)}`);
  });
}
