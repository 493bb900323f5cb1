// One process's status for another: JSON over a Unix socket, in a folder that only their user can open.
import { once } from 'node:events';
import { rmSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { dirname } from 'node:path';
import { text } from 'node:stream/consumers';
import { codeOf } from '../../model/errors.ts';
import { makePrivateDir } from '../files.ts';

/** Sends the answer to whoever connects, and returns a function that stops. An existing socket is replaced. */
export async function serveAnswer(path: string, answer: () => Promise<unknown>): Promise<() => void> {
  makePrivateDir(dirname(path));
  rmSync(path, { force: true });
  const server = createServer((socket) => {
    socket.on('error', () => {});
    void answer().then((value) => socket.end(JSON.stringify(value)));
  });
  await once(server.listen(path), 'listening');
  return () => void server.close();
}

/** Undefined if nobody listens. Throws if the listener does not answer in time. */
export async function readAnswer<Answer>(path: string, withinMs: number): Promise<Answer | undefined> {
  try {
    const answer = await text(connect({ path, signal: AbortSignal.timeout(withinMs) }));
    return answer === '' ? undefined : (JSON.parse(answer) as Answer);
  } catch (error) {
    if (['ENOENT', 'ECONNREFUSED', 'ECONNRESET'].includes(codeOf(error) ?? '')) return undefined;
    throw error;
  }
}
