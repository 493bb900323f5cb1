// How other commands ask a running `up` how it is: JSON over a Unix socket that only its user can open.
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, lstatSync, realpathSync, rmSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { makePrivateDir } from '../files.ts';
import { CheckError, codeOf, messageOf } from '../../model/errors.ts';
import type { StackStatus } from '../../model/status.ts';

/** A socket's path has at most 107 bytes, so a deep data folder keeps its sockets under /tmp. */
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

/** The caller holds the data folder's lock, so a socket that is there is stale. Gives the way to stop. */
export async function serveStatus(dataDir: string, status: () => Promise<StackStatus>): Promise<() => void> {
  makePrivateDir(socketDirOf(dataDir));
  rmSync(socketOf(dataDir), { force: true });
  const server = createServer((socket) => {
    socket.on('error', () => {});
    void status().then((value) => socket.end(JSON.stringify(value)));
  });
  await once(server.listen(socketOf(dataDir)), 'listening');
  return () => void server.close();
}

/** Undefined if `up` is not running. */
export async function readStatus(
  { data_dir }: { readonly data_dir: string },
  withinMs = 30_000,
): Promise<StackStatus | undefined> {
  if (!existsSync(data_dir)) return undefined;
  try {
    const answer = await text(connect({ path: socketOf(data_dir), signal: AbortSignal.timeout(withinMs) }));
    return answer === '' ? undefined : (JSON.parse(answer) as StackStatus);
  } catch (error) {
    if (['ENOENT', 'ECONNREFUSED', 'ECONNRESET'].includes(codeOf(error) ?? '')) return undefined;
    throw new CheckError(`the firstflight that runs in ${data_dir} does not answer: ${messageOf(error)}`);
  }
}
