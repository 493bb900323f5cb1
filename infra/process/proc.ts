// What Linux's /proc says about a process.
import { readdirSync, readFileSync, readlinkSync } from 'node:fs';

/** Undefined if the process or the descriptor is gone, or is not ours to see. */
function attempt<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}

const textOf = (pid: number, file: string): string | undefined =>
  attempt(() => readFileSync(`/proc/${pid}/${file}`, 'utf8'));

function stateOf(pid: number): { isRunning: boolean; parent: number } {
  const stat = textOf(pid, 'stat') ?? '';
  const [state = 'X', parent] = stat.slice(stat.lastIndexOf(')') + 2).split(' ');
  return { isRunning: !'ZX'.includes(state), parent: Number(parent) };
}

export const isRunning = (pid: number): boolean => stateOf(pid).isRunning;

/** A live child of this process. Its number may have gone to a stranger since, or it may be a zombie. */
export function isOwnChild(pid: number): boolean {
  const state = stateOf(pid);
  return state.isRunning && state.parent === process.pid;
}

export function signalChild(pid: number, signal: NodeJS.Signals): void {
  if (isOwnChild(pid)) process.kill(pid, signal);
}

/** Whether it holds any socket other than a Unix one. Undefined if the kernel does not tell. */
export function hasNetworkSocket(pid: number): boolean | undefined {
  const unix = textOf(pid, 'net/unix')?.split('\n');
  const inodes = new Set(unix?.map((line) => line.split(/\s+/)[6]));
  const links = attempt(() => readdirSync(`/proc/${pid}/fd`));
  // Descriptor 0 is always open, so failing to read it means that we may not.
  if (!unix || !links || attempt(() => readlinkSync(`/proc/${pid}/fd/0`)) === undefined) return undefined;
  return links.some((descriptor) => {
    const inode = /^socket:\[(\d+)\]$/.exec(attempt(() => readlinkSync(`/proc/${pid}/fd/${descriptor}`)) ?? '')?.[1];
    return inode !== undefined && !inodes.has(inode);
  });
}

/** How many files and sockets it may have open. */
export function descriptorLimit(pid: number): number | undefined {
  const soft = /^Max open files\s+(\d+)/m.exec(textOf(pid, 'limits') ?? '')?.[1];
  return soft === undefined ? undefined : Number(soft);
}
