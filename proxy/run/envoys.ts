// Asks the Envoy processes that use a shared folder what they serve. Each one's module answers on a socket there.
import { closeSync, existsSync, openSync, readdirSync, realpathSync, rmSync } from 'node:fs';
import { connect } from 'node:net';
import { basename, dirname, join } from 'node:path';
import { json } from 'node:stream/consumers';
import { allPids, argumentsOf, innerPidOf, isListening, processFile } from '../../infra/process/proc.ts';
import { codeOf } from '../../model/errors.ts';
import { socketsDir } from './folder.ts';

/** An Envoy's status, from module/src/follower.rs. The module reads the shared folder again before it answers. */
export interface EnvoyAnswer {
  /** The pid in its own namespace, which may be a container's. */
  readonly pid: number;
  readonly mark: string;
  readonly experiment: string;
  /** The stage that it serves, or 0 if its split belongs to no stage. */
  readonly stage: number;
  readonly all_control: boolean;
  /** Why it does not follow the state in full. */
  readonly problem: string | null;
  readonly counts: Readonly<Record<'connections' | 'open' | 'full' | 'resumed' | 'unknown' | 'listeners', number>>;
  readonly write_failures: number;
  /** Why its last write of records failed, if it did. */
  readonly write_error: string | null;
}

export interface Envoys {
  readonly answers: readonly EnvoyAnswer[];
  /** How many have a socket and give no answer, as when they are frozen. */
  readonly silent: number;
}

const answerWithinMs = 2000;
const longestSocketPath = 107;

/** Queries one Envoy's socket. Undefined if the process has ended, and its socket is then removed. */
async function ask(dir: string, descriptor: number, name: string): Promise<EnvoyAnswer | 'silent' | undefined> {
  const direct = join(dir, name);
  const path = Buffer.byteLength(direct) <= longestSocketPath ? direct : `/proc/self/fd/${descriptor}/${name}`;
  try {
    return (await json(connect({ path, signal: AbortSignal.timeout(answerWithinMs) }))) as EnvoyAnswer;
  } catch (error) {
    if (codeOf(error) === 'ECONNREFUSED') rmSync(direct, { force: true });
    return ['ECONNREFUSED', 'ENOENT'].includes(codeOf(error) ?? '') ? undefined : 'silent';
  }
}

export async function askEnvoys(sharedDir: string): Promise<Envoys> {
  const dir = socketsDir(sharedDir);
  if (!existsSync(dir)) return { answers: [], silent: 0 };
  const descriptor = openSync(dir, 'r');
  try {
    const names = readdirSync(dir).filter((name) => name.endsWith('.sock'));
    const found = await Promise.all(names.map((name) => ask(dir, descriptor, name)));
    return {
      answers: found.filter((answer) => typeof answer === 'object'),
      silent: found.filter((answer) => answer === 'silent').length,
    };
  } finally {
    closeSync(descriptor);
  }
}

/** The shared folder whose module a process has loaded. Our own edge loads it from the cache, and has its config there. */
function folderOf(pid: number): string | undefined {
  const args = argumentsOf(pid);
  const own = args[1] === '--config-path' ? /^(\/.*\/edge)\/envoy\.json$/.exec(args[2] ?? '')?.[1] : undefined;
  return own ?? / (\/.*)\/modules\/[0-9a-f]{12}\.so( \(deleted\))?$/m.exec(processFile(pid, 'maps') ?? '')?.[1];
}

/** The Envoys of any shared folder, as /proc shows them. This also finds those that cannot answer on a socket. */
export function envoyProcesses(): { pid: number; dir: string }[] {
  return allPids().flatMap((pid) => {
    const dir = folderOf(pid);
    return dir === undefined ? [] : { pid, dir };
  });
}

/** An absolute path with its links followed, as far as it exists. */
export const canonical = (path: string): string =>
  existsSync(path) ? realpathSync(path) : join(canonical(dirname(path)), basename(path));

/**
 * The answers of the Envoys that accept new connections. One that only drains, as after a hot restart, does not matter.
 * `unresponsive` are the pids of those that accept connections and have not answered.
 */
export function accepting(dir: string, { answers }: Envoys): { answers: EnvoyAnswer[]; unresponsive: number[] } {
  const own = envoyProcesses().filter((one) => canonical(one.dir) === canonical(dir));
  const seen = own.map(({ pid }) => ({ pid, inner: innerPidOf(pid), isIdle: isListening(pid) === false }));
  const isDraining = ({ pid }: EnvoyAnswer): boolean => {
    const alike = seen.filter(({ inner }) => inner === pid);
    return alike.length > 0 && alike.every(({ isIdle }) => isIdle);
  };
  return {
    answers: answers.filter((answer) => !isDraining(answer)),
    unresponsive: seen
      .filter(({ inner, isIdle }) => !isIdle && !answers.some(({ pid }) => pid === inner))
      .map(({ pid }) => pid),
  };
}
