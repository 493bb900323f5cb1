// A slow device, as a cgroup CPU quota. DevTools' CPU throttling slows only the page's thread, not the handshake.
import { spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { allPids } from '../../infra/process/proc.ts';
import { CheckError, codeOf, messageOf } from '../../model/errors.ts';

export interface DeviceProfile {
  readonly name: string;
  /** Of one core, for all of the browser's processes together. */
  readonly cpuPercent: number;
}

export interface Throttle {
  /** The cgroup's folder. */
  readonly path: string;
  /** Kills what is still inside, and removes the cgroup. */
  close(): Promise<void>;
}

/**
 * The quota's period. It is short, so that a handshake of a few milliseconds is throttled. The kernel's least quota is
 * 1 ms.
 */
const periodUs = 5000;

export interface CpuCgroup {
  readonly version: 1 | 2;
  readonly mountPoint: string;
  readonly path: string;
}

/** Where the CPU controller has a process, from its /proc files `cgroup` and `mountinfo`. */
export function findCpuCgroup(cgroups: string, mountinfo: string): CpuCgroup | undefined {
  const mounts = mountinfo.split('\n').map((line) => {
    const [before = [], after = []] = line.split(' - ').map((half) => half.split(' '));
    return { root: before[3] ?? '', mountPoint: before[4] ?? '', type: after[0], options: after[2]?.split(',') ?? [] };
  });
  const first = mounts.find(({ type, options }) => type === 'cgroup' && options.includes('cpu'));
  const mount = first ?? mounts.find(({ type }) => type === 'cgroup2');
  const own = (first ? /^\d+:(?:\w+,)*cpu(?:,\w+)*:(.*)$/m : /^0::(.*)$/m).exec(cgroups)?.[1];
  if (!mount || own === undefined) return undefined;
  const { mountPoint, root } = mount;
  return { version: first ? 1 : 2, mountPoint, path: join(mountPoint, relative(root, own)) };
}

/**
 * Where to make our cgroup. Version 2 gives no controller to the children of a group that has processes, so there it
 * goes beside or above this process's group.
 */
function parentFor({ version, mountPoint, path }: CpuCgroup): string {
  if (version === 1) return path;
  for (let dir = path; dir.startsWith(mountPoint); dir = dirname(dir)) {
    if (readFileSync(join(dir, 'cgroup.subtree_control'), 'utf8').split(/\s/).includes('cpu')) return dir;
  }
  throw new Error('no cgroup above this process hands on the cpu controller');
}

function childrenByParent(): Map<number, number[]> {
  const children = new Map<number, number[]>();
  for (const pid of allPids()) {
    try {
      const parent = Number(/^PPid:\s*(\d+)/m.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))?.[1]);
      children.set(parent, [...(children.get(parent) ?? []), pid]);
    } catch {
      // It has ended.
    }
  }
  return children;
}

/**
 * Moves a process tree into the cgroup. A parent moves before its children are listed, so a new child is born inside.
 */
function moveTree(root: number, path: string): void {
  for (let level = [root]; level.length > 0;) {
    for (const pid of level) {
      try {
        writeFileSync(join(path, 'cgroup.procs'), String(pid));
      } catch (error) {
        if (pid === root || codeOf(error) !== 'ESRCH') throw error;
      }
    }
    const children = childrenByParent();
    level = level.flatMap((pid) => children.get(pid) ?? []);
  }
}

// Removes the cgroup, which would outlive this process. The pipe on its stdin closes when we die, by whatever signal.
const removeScript = `trap '' INT TERM HUP; read -r _
for _ in $(seq 300); do [ -d "$1" ] || exit; rmdir "$1" && exit; kill -KILL $(cat "$1/cgroup.procs"); sleep 0.1; done`;

/** Limits `pid` and all its descendants, present and future. Throws a CheckError where cgroups are not writable. */
export async function throttle({ cpuPercent }: DeviceProfile, pid: number): Promise<Throttle> {
  const proc = (file: string): string => (existsSync(file) ? readFileSync(file, 'utf8') : '');
  let close = async (): Promise<void> => {};
  try {
    // The kernel takes 0 for the process that writes it.
    if (!(pid > 0)) throw new Error('the browser has no process');
    const own = findCpuCgroup(proc('/proc/self/cgroup'), proc('/proc/self/mountinfo'));
    if (!own) throw new Error('it has no cgroup CPU controller');
    const path = join(parentFor(own), `firstflight-${randomBytes(6).toString('hex')}`);
    const remover = spawn('/bin/sh', ['-c', removeScript, 'firstflight-cgroup', path], {
      detached: true,
      stdio: ['pipe', 'ignore', 'ignore'],
    });
    const removed = new Promise<void>((resolve) => remover.on('error', () => {}).once('close', () => resolve()));
    close = () => (remover.stdin.destroy(), removed);

    mkdirSync(path);
    const quotaUs = Math.round((periodUs * cpuPercent) / 100);
    const limits =
      own.version === 2
        ? { 'cpu.max': `${quotaUs} ${periodUs}` }
        : { 'cpu.cfs_period_us': periodUs, 'cpu.cfs_quota_us': quotaUs };
    for (const [file, value] of Object.entries(limits)) writeFileSync(join(path, file), String(value));
    moveTree(pid, path);
    return { path, close };
  } catch (error) {
    await close();
    throw new CheckError(`this machine cannot limit a browser's CPU (${messageOf(error)})`);
  }
}
