import { type ChildProcess, spawn } from 'node:child_process';
import { mkdtempSync, readdirSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { packagePath } from '../../infra/files.ts';
import { nodeCommand, signalGroup, spawnChild, stopChild } from '../../infra/process/child.ts';
import { CheckError, codeOf, InputError } from '../../model/errors.ts';
import type { Environment } from '../../model/secret.ts';
import type { BrowserSpec } from '../browser/engine.ts';
import { overheadMs, type VisitOptions, type VisitOutcome } from '../browser/visit.ts';
import type { Journey } from '../journeys/journey.ts';
import type { WorkerReply, WorkerRequest } from './worker-main.ts';

export interface WorkerOptions {
  readonly spec: Omit<BrowserSpec, 'home'>;
  readonly journeys: readonly Journey[];
  readonly env: Environment;
  readonly signal: AbortSignal;
  /** Changes the command, to run it in a namespace. */
  readonly wrap?: (command: string, args: string[]) => { command: string; args: readonly string[] };
}

export interface BrowserWorker {
  readonly browserPid: number;
  readonly version: string;
  /** Makes a visit. Gives a reason instead if the worker died, or is stuck beyond the visit's own deadline. */
  visit(journey: string, options: VisitOptions): Promise<VisitOutcome | string>;
  /**
   * Closes the last visit's tab, if still open, and opens one that the next visit uses and leaves open. False on
   * failure.
   */
  changeTab(): Promise<boolean>;
  isAlive(): boolean;
  stop(): Promise<void>;
}

const startTimeoutMs = 180_000;
const graceMs = overheadMs + 5000;
const homePrefix = 'firstflight-browser-';
const removeHome = (home: string): Promise<void> => rm(home, { recursive: true, force: true, maxRetries: 5 });

/**
 * Starts a shell that removes `home` if this process is killed: on a link the worker dies too, and cannot. Gives a
 * function that cancels it.
 */
function removeAfterDeath(home: string): () => void {
  const script = `trap '' INT TERM HUP; read -r _; for _ in 1 2 3; do sleep 1; rm -rf -- "$1"; done`;
  const remover = spawn('/bin/sh', ['-c', script, 'firstflight-profile', home], {
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
  });
  remover.on('error', () => {}).unref();
  return () => void remover.kill('SIGKILL');
}

function isRunning(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return codeOf(error) !== 'ESRCH';
  }
}

/** Removes the profiles of agents that died together with their workers, as in a power cut. */
export async function sweepProfiles(): Promise<void> {
  for (const name of readdirSync(tmpdir())) {
    const owner = name.startsWith(homePrefix) ? parseInt(name.slice(homePrefix.length)) : NaN;
    if (owner > 0 && !isRunning(owner)) await removeHome(join(tmpdir(), name)).catch(() => {});
  }
}

function ask(child: ChildProcess, request: WorkerRequest, timeoutMs: number): Promise<WorkerReply> {
  return new Promise((resolve) => {
    const finish = (reply: WorkerReply): void => {
      clearTimeout(timer);
      child.off('message', finish).off('exit', died);
      resolve(reply);
    };
    const died = (): void => finish({ type: 'failed', message: 'the process that drives the browser ended' });
    const timer = setTimeout(() => finish({ type: 'failed', message: 'the browser or the journey hung' }), timeoutMs);
    child.on('message', finish).on('exit', died);
    child.send(request, (error) => error && died());
  });
}

export async function startWorker({ spec, journeys, env, signal, wrap }: WorkerOptions): Promise<BrowserWorker> {
  signal.throwIfAborted();
  // Not in the data folder: Chromium puts a Unix socket here, whose path may not be longer than 107 bytes.
  const home = mkdtempSync(join(tmpdir(), `${homePrefix}${process.pid}-`));
  const release = removeAfterDeath(home);
  const plain = nodeCommand(packagePath('probes/agent/worker-main.ts'));
  const { command, args } = wrap?.(plain.command, plain.args) ?? plain;
  // Its output is dropped, since a journey module may print a secret.
  const child = spawnChild(command, args, {
    env,
    stdio: ['ignore', 'ignore', 'ignore', 'ipc'],
    serialization: 'advanced',
  });
  child.on('error', () => {});
  const kill = (): Promise<void> => stopChild(child, 5000, () => signalGroup(child.pid!, 'SIGKILL'));
  const onAbort = (): void => void kill();
  signal.addEventListener('abort', onAbort);
  const stop = async (): Promise<void> => {
    signal.removeEventListener('abort', onAbort);
    await kill();
    await removeHome(home);
    release();
  };

  const reply = await ask(child, { type: 'start', spec: { ...spec, home }, journeys }, startTimeoutMs);
  if (reply.type !== 'started') {
    await stop();
    signal.throwIfAborted();
    const message = 'message' in reply ? reply.message : reply.type;
    if (reply.type === 'bad-journey') throw new InputError(message);
    const hint = /sandbox/i.test(message) ? 'Where the sandbox cannot work, set probes.sandbox: false.' : undefined;
    throw new CheckError(`${spec.name} did not start: ${message}`, hint);
  }
  return {
    browserPid: reply.pid,
    version: reply.version,
    async visit(journey, options) {
      const answer = await ask(child, { type: 'visit', journey, options }, options.timeoutMs + graceMs);
      return answer.type === 'visited' ? answer.outcome : 'message' in answer ? answer.message : answer.type;
    },
    changeTab: async () => (await ask(child, { type: 'change-tab' }, graceMs)).type === 'changed',
    isAlive: () => child.connected && isRunning(reply.pid),
    stop,
  };
}
