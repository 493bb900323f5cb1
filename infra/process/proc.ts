// What Linux's /proc says about a process.
import { lstatSync, readdirSync, readFileSync, readlinkSync } from 'node:fs';

/** Undefined if the process or the descriptor is gone, or is not ours to see. */
function attempt<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}

/** One of its files under /proc. */
export const processFile = (pid: number, file: string): string | undefined =>
  attempt(() => readFileSync(`/proc/${pid}/${file}`, 'utf8'));

/** The fields of `stat` after the program's name, from the state on. */
function statOf(pid: number): string[] {
  const stat = processFile(pid, 'stat') ?? ') X';
  return stat.slice(stat.lastIndexOf(')') + 2).split(' ');
}

export const isRunning = (pid: number): boolean => !'ZX'.includes(statOf(pid)[0]!);

const ticksPerSecond = 100;

/** When a process started, in clock ticks since boot. Together with the pid it identifies the process. */
export const startTimeOf = (pid: number): number => Number(statOf(pid)[19]);

/** When this process began, in ms since 1970. That is before Node started, since the launcher execs Node. */
export function processStartMs(): number {
  const ageS = parseFloat(readFileSync('/proc/uptime', 'utf8')) - startTimeOf(process.pid) / ticksPerSecond;
  return Date.now() - ageS * 1000;
}

export const allPids = (): number[] => readdirSync('/proc').map(Number).filter(Number.isInteger);

export const argumentsOf = (pid: number): string[] => processFile(pid, 'cmdline')?.split('\0') ?? [];

/** The pid that it knows itself by, which differs inside a container. */
export const innerPidOf = (pid: number): number =>
  Number(/^NSpid:.*\s(\d+)$/m.exec(processFile(pid, 'status') ?? '')?.[1] ?? pid);

/** What each of its descriptors is open on. Undefined if the kernel does not tell. */
function openFilesOf(pid: number): { link: string; target: string }[] | undefined {
  const links = attempt(() => readdirSync(`/proc/${pid}/fd`))?.map((descriptor) => `/proc/${pid}/fd/${descriptor}`);
  const files = links?.map((link) => ({ link, target: attempt(() => readlinkSync(link)) ?? '' }));
  return files?.some(({ target }) => target !== '') ? files : undefined;
}

const socketsOf = (pid: number): string[] | undefined =>
  openFilesOf(pid)?.flatMap(({ target }) => /^socket:\[(\d+)\]$/.exec(target)?.[1] ?? []);

/** Whether any process that we may inspect has the file open for writing. */
export function isOpenForWriting(path: string): boolean {
  const writes = (link: string): boolean => ((attempt(() => lstatSync(link).mode) ?? 0) & 0o200) !== 0;
  return allPids().some((pid) => openFilesOf(pid)?.some(({ link, target }) => target === path && writes(link)));
}

/** The listening TCP sockets in its network namespace. */
export function listeningSockets(pid: number): { port: number; uid: number; inode: string }[] {
  const lines = ['net/tcp', 'net/tcp6'].flatMap((table) => processFile(pid, table)?.match(/^.* 0A .*$/gm) ?? []);
  return lines
    .map((line) => line.trim().split(/\s+/))
    .filter((fields) => fields[3] === '0A')
    .map((fields) => ({ port: parseInt(fields[1]!.split(':')[1]!, 16), uid: Number(fields[7]), inode: fields[9]! }));
}

/** The TCP ports on which it takes connections. Undefined if the kernel does not tell. */
export function listeningPortsOf(pid: number): number[] | undefined {
  const own = socketsOf(pid);
  return own && listeningSockets(pid).flatMap(({ inode, port }) => (own.includes(inode) ? port : []));
}

/** The processes that listen on this TCP port, among those that we may inspect. */
export function listenersOn(port: number): number[] {
  const inodes = listeningSockets(process.pid).flatMap((socket) => (socket.port === port ? socket.inode : []));
  return allPids().filter((pid) => socketsOf(pid)?.some((inode) => inodes.includes(inode)));
}

/** Whether it takes new TCP connections. Undefined if the kernel does not tell. */
export const isListening = (pid: number): boolean | undefined => listeningPortsOf(pid)?.some(Boolean);

/** Whether it holds any socket other than a Unix one. Undefined if the kernel does not tell. */
export function hasNetworkSocket(pid: number): boolean | undefined {
  const unix = processFile(pid, 'net/unix')?.split('\n');
  const inodes = new Set(unix?.map((line) => line.split(/\s+/)[6]));
  return unix && socketsOf(pid)?.some((inode) => !inodes.has(inode));
}

/** How many files and sockets it may have open. */
export function descriptorLimit(pid: number): number | undefined {
  const soft = /^Max open files\s+(\d+)/m.exec(processFile(pid, 'limits') ?? '')?.[1];
  return soft === undefined ? undefined : Number(soft);
}
