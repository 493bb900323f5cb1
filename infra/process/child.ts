import { type ChildProcess, spawn, type SpawnOptions } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { CheckError, codeOf } from '../../model/errors.ts';
import { packagePath } from '../files.ts';

const heldDescriptors = new Set<number>();

/** Keeps a lock's descriptor open in every reaper, so that it is held until the last child is gone. */
export function holdInReapers(descriptor: number): () => void {
  heldDescriptors.add(descriptor);
  return () => heldDescriptors.delete(descriptor);
}

/**
 * A reaper is a shell that ends one child's process group if this process dies first, even by SIGKILL, which it notices
 * by its stdin closing. It starts before the child, and is sent the child's pid. If we die before sending that, it
 * finds the child by a mark in its environment, after a short wait in case the child is still in exec(2).
 */
const reaperScript = `trap '' INT TERM HUP; read -r pids; read -r _
[ -n "$pids" ] || pids=$(sleep 0.2; grep -lsxzF "$1" /proc/[0-9]*/environ | cut -d/ -f3)
send() { left=1; for pid in $pids; do kill "-$1" "-$pid" && left=0; done; return $left; }
send TERM; for _ in $(seq 50); do send 0 || exit; sleep 0.1; done; send KILL`;
const markVariable = 'FIRSTFLIGHT_REAPER';

function startReaper(mark: string, locks: readonly number[]): ChildProcess {
  const reaper = spawn('/bin/sh', ['-c', reaperScript, 'firstflight-reaper', `${markVariable}=${mark}`], {
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore', ...heldDescriptors, ...locks],
  });
  reaper.on('error', () => {}).unref();
  reaper.stdin?.on('error', () => {});
  return reaper;
}

export function signalGroup(pid: number, signal: NodeJS.Signals): void {
  try {
    process.kill(-pid, signal);
  } catch (error) {
    if (codeOf(error) !== 'ESRCH') throw error;
  }
}

export interface ChildOptions extends SpawnOptions {
  /** The descriptors of locks that stay held until this child is gone, and that no other child holds. */
  readonly locks?: readonly number[] | undefined;
}

/** Starts a child in its own process group, out of reach of Ctrl-C. Nothing in the group outlives the child or us. */
export function spawnChild(
  command: string,
  args: readonly string[],
  { locks = [], ...options }: ChildOptions = {},
): ChildProcess {
  const mark = randomUUID();
  const reaper = startReaper(mark, locks);
  let child: ChildProcess | undefined;
  try {
    // eslint-disable-next-line no-restricted-properties -- passed on unread, as spawn does by default
    const env = { ...(options.env ?? process.env), [markVariable]: mark };
    child = spawn(command, args, { ...options, env, detached: true });
  } finally {
    if (child?.pid === undefined) reaper.kill('SIGKILL');
  }
  const { pid } = child;
  if (pid === undefined) return child;
  reaper.stdin?.write(`${pid}\n`);
  return child.once('exit', () => {
    signalGroup(pid, 'SIGKILL');
    reaper.kill('SIGKILL');
  });
}

/** Asks a child to end, and kills its group after the deadline. */
export async function stopChild(child: ChildProcess, deadlineMs = 10_000, ask?: () => void): Promise<void> {
  const { pid } = child;
  if (pid === undefined || child.exitCode !== null || child.signalCode !== null) return;
  const exited = new Promise((resolve) => child.once('exit', resolve));
  const timer = setTimeout(() => signalGroup(pid, 'SIGKILL'), deadlineMs);
  if (ask) ask();
  else child.kill('SIGTERM');
  await exited;
  clearTimeout(timer);
}

export interface RunOptions extends Pick<SpawnOptions, 'cwd' | 'env'> {
  readonly input?: string | Uint8Array;
  readonly timeoutMs?: number;
  /** Returns a non-zero exit status instead of throwing. */
  readonly mayFail?: boolean;
  /** Ends the command. The run then rejects with the signal's reason. */
  readonly signal?: AbortSignal;
  readonly onStderr?: (text: string) => void;
}

export interface RunResult {
  readonly code: number | null;
  readonly stdout: string;
  readonly stderr: string;
}

/** Runs a command to its end. */
export function run(command: string, args: readonly string[], options: RunOptions = {}): Promise<RunResult> {
  const { input, timeoutMs = 60_000, mayFail = false, cwd, env } = options;
  return new Promise((resolve, reject) => {
    options.signal?.throwIfAborted();
    const child = spawnChild(command, args, { cwd, env });
    const cancel = (): void => void stopChild(child, 2000);
    options.signal?.addEventListener('abort', cancel);
    const output = { stdout: '', stderr: '' };
    for (const name of ['stdout', 'stderr'] as const) {
      child[name]?.setEncoding('utf8').on('data', (text: string) => (output[name] += text));
    }
    if (options.onStderr) child.stderr?.on('data', options.onStderr);
    child.stdin?.on('error', () => {}).end(input);
    const timer = setTimeout(() => {
      reject(new CheckError(`${command} did not finish within ${timeoutMs / 1000} s`));
      void stopChild(child, 2000);
    }, timeoutMs);
    child.once('error', (error) => reject(new CheckError(`cannot run ${command}: ${error.message}`)));
    child.once('close', (code, signal) => {
      clearTimeout(timer);
      options.signal?.removeEventListener('abort', cancel);
      if (options.signal?.aborted) return reject(options.signal.reason as Error);
      if (code === 0 || mayFail) return resolve({ code, ...output });
      reject(
        new CheckError(
          `${command} failed (${signal ?? `exit ${code}`}):\n${lastLines(output.stderr || output.stdout)}`,
        ),
      );
    });
  });
}

export function lastLines(text: string, count = 12): string {
  return text.trimEnd().split('\n').slice(-count).join('\n');
}

/** The command that runs one of this package's TypeScript files, in a checkout or installed. */
export function nodeCommand(script: string, ...args: string[]): { command: string; args: string[] } {
  return {
    command: process.execPath,
    args: ['--import', packagePath('infra/launcher/typescript.js'), script, ...args],
  };
}
