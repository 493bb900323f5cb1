import type { ChildProcess } from 'node:child_process';
import { appendFileSync, renameSync, statSync } from 'node:fs';
import { get } from 'node:http';
import { dirname } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { CheckError, messageOf } from '../../model/errors.ts';
import type { Environment } from '../../model/secret.ts';
import type { ProcessStatus } from '../../model/status.ts';
import { makePrivateDir } from '../files.ts';
import { until, whenAborted } from './until.ts';
import { lastLines, spawnChild, stopChild } from '../process/child.ts';

export interface ProcessSpec {
  readonly name: string;
  readonly command: string;
  readonly args: readonly string[];
  readonly env?: Environment;
  readonly cwd?: string;
  /** The descriptors of locks that stay held until the process is gone. */
  readonly locks?: readonly number[];
  readonly logFile: string;
  /** How to mend a failed start, if its output gives the cause away. */
  readonly adviceFor?: (output: string) => string | undefined;
  /** Polled after each start. A rejection counts as not ready. */
  readonly ready: () => Promise<boolean>;
  readonly readyTimeoutMs?: number;
  /** How to ask it to end, if not by SIGTERM. */
  readonly askToStop?: (child: ChildProcess) => void;
  readonly stopTimeoutMs?: number;
  /** Told of each unexpected exit and recovery. */
  readonly notify?: (message: string) => void;
}

export interface Supervised {
  status(): ProcessStatus;
  stop(): Promise<void>;
}

export interface Supervisor extends Supervised {
  /** How to mend it, while it is down and its last output says why. */
  advice(): string | undefined;
}

const firstBackoffMs = 100;
const longestBackoffMs = 10_000;
/** A process that ran this long was not in a crash loop. */
const steadyMs = 30_000;
const logLimitBytes = 8 << 20;

/** How long to wait before each restart of one process. */
export class Backoff {
  #waitMs = firstBackoffMs;
  #lastAt = -Infinity;

  next(): number {
    const isLooping = performance.now() - this.#lastAt < steadyMs + this.#waitMs;
    this.#lastAt = performance.now();
    return (this.#waitMs = isLooping ? Math.min(this.#waitMs * 2, longestBackoffMs) : firstBackoffMs);
  }
}

/** Starts a process and resolves once it is ready. From then on it is restarted, with back-off, whenever it exits. */
export async function supervise(spec: ProcessSpec): Promise<Supervisor> {
  const stopping = new AbortController();
  let current = launch(spec);
  let state: ProcessStatus['state'] = 'starting';
  let restarts = 0;
  let advice: string | undefined;
  const end = (): Promise<void> => {
    const { child } = current;
    return stopChild(child, spec.stopTimeoutMs, spec.askToStop && (() => spec.askToStop?.(child)));
  };

  const problem = await untilReady(spec, current, stopping.signal);
  if (problem) {
    await end();
    throw new CheckError(
      `${spec.name} did not start: ${problem}\n${lastLines(current.output())}`,
      [spec.adviceFor?.(current.output()) ?? [], `Its log is ${spec.logFile}`].flat().join(' '),
    );
  }
  state = 'running';

  const stopped = whenAborted(stopping.signal);
  async function watch(): Promise<void> {
    for (const backoff = new Backoff(); ;) {
      const how = await Promise.race([current.exited, stopped]);
      if (stopping.signal.aborted) return;
      const backoffMs = backoff.next();
      state = 'restarting';
      advice = spec.adviceFor?.(current.output());
      spec.notify?.(`${spec.name} ${how}; restarting it in ${backoffMs / 1000} s (see ${spec.logFile})`);
      await sleep(backoffMs, undefined, { signal: stopping.signal }).catch(() => {});
      if (stopping.signal.aborted) return;
      restarts++;
      try {
        current = launch(spec);
      } catch (error) {
        // As when the machine is out of memory. The old process has ended, so the loop comes round at once.
        spec.notify?.(`${spec.name} could not be started: ${messageOf(error)}`);
        continue;
      }
      if (await untilReady(spec, current, stopping.signal)) {
        await end();
      } else {
        state = 'running';
        spec.notify?.(`${spec.name} is running again`);
      }
    }
  }
  const watching = watch();

  return {
    status: () => ({
      name: spec.name,
      pid: current.exit() === undefined ? (current.child.pid ?? null) : null,
      state,
      restarts,
      started_at: current.exit() === undefined ? current.startedAt.toISOString() : null,
      log: spec.logFile,
    }),
    advice: () => (state === 'running' ? undefined : advice),
    async stop() {
      stopping.abort();
      await end();
      await watching;
      state = 'stopped';
    },
  };
}

interface Launched {
  readonly child: ChildProcess;
  readonly startedAt: Date;
  readonly exited: Promise<string>;
  exit(): string | undefined;
  output(): string;
}

function launch(spec: ProcessSpec): Launched {
  makePrivateDir(dirname(spec.logFile));
  const child = spawnChild(spec.command, spec.args, { cwd: spec.cwd, env: spec.env, locks: spec.locks });
  child.stdin?.on('error', () => {});
  let output = '';
  let exit: string | undefined;
  for (const stream of [child.stdout, child.stderr]) {
    stream?.setEncoding('utf8').on('data', (text: string) => {
      output = (output + text).slice(-8000);
      appendLog(spec.logFile, text);
    });
  }
  const exited = new Promise<string>((resolve) => {
    child.once('error', (error) => resolve(`could not run: ${messageOf(error)}`));
    child.once('close', (code, signal) => resolve(signal ? `was ended by ${signal}` : `exited with status ${code}`));
  }).then((how) => (exit = how));
  return { child, startedAt: new Date(), exited, exit: () => exit, output: () => output };
}

function appendLog(file: string, text: string): void {
  try {
    appendFileSync(file, text, { mode: 0o600 });
    if (statSync(file).size > logLimitBytes) renameSync(file, `${file}.1`);
  } catch {
    // A full disk must not take the supervisor down, and the edge with it.
  }
}

/** Waits for the process to be ready, and returns the reason if it never is. */
async function untilReady(spec: ProcessSpec, launched: Launched, stopping: AbortSignal): Promise<string | undefined> {
  const timeoutMs = spec.readyTimeoutMs ?? 90_000;
  const isSettled = async (): Promise<boolean> =>
    (await spec.ready().catch(() => false)) || launched.exit() !== undefined;
  const settled = await until(isSettled, { withinMs: timeoutMs, everyMs: 50, signal: stopping });
  if (launched.exit() !== undefined) return `it ${launched.exit()}`;
  return settled ? undefined : `it was not ready after ${timeoutMs / 1000} s`;
}

/** A readiness check: the URL answers with a 2xx status. */
export function answers(url: string): Promise<boolean> {
  // Not fetch, whose first call compiles an HTTP parser that then stays in memory.
  return new Promise((resolve) => {
    get(url, { agent: false, signal: AbortSignal.timeout(3000) }, (response) => {
      response.on('error', () => {}).resume();
      resolve(Math.floor(response.statusCode! / 100) === 2);
    }).on('error', () => resolve(false));
  });
}
