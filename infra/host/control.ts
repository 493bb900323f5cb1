// How `reload` asks a running `up` to change: one request and one answer, as JSON, beside the status socket.
import { once } from 'node:events';
import { rmSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { text } from 'node:stream/consumers';
import { CheckError, codeOf, InputError, messageOf, UserError } from '../../model/errors.ts';
import { socketDirOf } from './status.ts';

/** A request to reload. One release sends it to another, so fields may be added and never changed. */
export interface ReloadRequest {
  readonly configFile: string;
  /** The caller's launcher, and a hash of its code. An `up` with other code replaces itself by that launcher. */
  readonly launcher: string;
  readonly release: string;
}

export type ReloadOutcome = 'reloaded' | 'upgrading';

type Answer =
  | { readonly outcome: ReloadOutcome }
  | { readonly message: string; readonly hint: string | undefined; readonly exitCode: number };

const socketOf = (dataDir: string): string => join(socketDirOf(dataDir), 'control.sock');

function refusalOf(error: unknown): Answer {
  const known = error instanceof UserError ? error : undefined;
  return { message: messageOf(error), hint: known?.hint, exitCode: known?.exitCode ?? 1 };
}

/**
 * Takes reload requests, and returns a function that stops doing so. The caller holds the data folder's lock, so an
 * existing socket is stale.
 */
export async function serveReloads(
  dataDir: string,
  reload: (request: ReloadRequest) => Promise<ReloadOutcome>,
): Promise<() => void> {
  rmSync(socketOf(dataDir), { force: true });
  const answer = async (line: string): Promise<Answer> => ({
    outcome: await reload(JSON.parse(line) as ReloadRequest),
  });
  const server = createServer((socket) => {
    createInterface(socket.on('error', () => {}))
      .on('error', () => {})
      .once(
        'line',
        (line) =>
          void answer(line)
            .catch(refusalOf)
            .then((value) => socket.end(JSON.stringify(value))),
      );
  });
  await once(server.listen(socketOf(dataDir)), 'listening');
  return () => void server.close();
}

/** Asks `up` to reload, and throws its refusal. There is no deadline, since `up` may have to install tools first. */
export async function requestReload(dataDir: string, request: ReloadRequest): Promise<ReloadOutcome> {
  const socket = connect(socketOf(dataDir));
  socket.write(`${JSON.stringify(request)}\n`);
  const reply = await text(socket).catch((error) => {
    if (!['ENOENT', 'ECONNREFUSED'].includes(codeOf(error) ?? '')) throw error;
    throw new CheckError(
      `the firstflight that runs in ${dataDir} does not accept a reload`,
      'It is stopping, or is of a release that has no reload. Restart it.',
    );
  });
  if (reply === '') throw new CheckError('up ended before it had reloaded');
  const answer = JSON.parse(reply) as Answer;
  if ('outcome' in answer) return answer.outcome;
  throw new (answer.exitCode === 2 ? InputError : CheckError)(answer.message, answer.hint);
}
