// Confines the embedded engine. It runs as a command-line tool, so its scalar file() reads any file for any user,
// whatever the grants. Two independent guards prevent that: `keepToFolder` and `disableFileFunction`.
import { closeSync, mkdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { Worker } from 'node:worker_threads';
import type { DirectoryTask } from './directory-main.ts';
import { hasLandlock, restrictFiles } from './landlock.ts';
import { requireLibc } from './libc.ts';

/**
 * The system files that the engine may read, to learn its limits. No folder of programs or settings is here, since
 * people keep keys in /etc and /usr/local. Nor is the rest of /proc, which has the addresses of the edge's clients.
 */
const systemFiles = [
  '/dev/null',
  '/dev/urandom',
  '/etc/hosts',
  '/proc/cpuinfo',
  '/proc/meminfo',
  '/proc/self/cgroup',
  '/proc/self/maps',
  '/proc/self/mounts',
  '/proc/self/statm',
  '/proc/self/status',
  '/sys/devices/system/cpu',
  '/sys/fs/cgroup',
];

const coreSizeLimit = 4;

/** Turns core dumps off, since the engine's memory has the hash key and clients' addresses. */
export function forbidCoreDumps(): void {
  requireLibc('setrlimit', coreSizeLimit, Buffer.alloc(16));
}

/** Keeps the engine to its own folder, where the kernel can. Call it once the engine's library is loaded. */
export function keepToFolder(folder: string): void {
  // The data may be a link to another disk.
  if (hasLandlock()) restrictFiles({ writable: [folder, join(folder, 'data')], readable: systemFiles });
}

export interface FileGuard {
  /** The statements that the engine must run before it listens, and after it has stopped listening. */
  readonly beforeListening: string;
  readonly afterListening: string;
  /** Ends the guard's thread, if the engine has ended without running them. */
  release(): void;
}

/**
 * Makes file() fail for every path, even in the engine's own folder, which has the client hash key and the owner's
 * password. file() first resolves the working directory, so that directory is deleted. The engine needs one to start,
 * though, and aborts if it has none as it stops. So a second thread removes and restores it, each time while the engine
 * is blocked in a statement that reads a pipe.
 *
 * Call this before `keepToFolder`, which would confine that thread too.
 */
export function disableFileFunction(folder: string): FileGuard {
  // The working directory is made anew, also because the engine loads any config.xml that it finds there.
  const directory = join(folder, 'empty');
  rmSync(directory, { recursive: true, force: true });
  mkdirSync(directory);
  process.chdir(directory);
  const [before, after] = [openPipe(), openPipe()];
  const workerData: DirectoryTask = { directory, pipes: [before.writing, after.writing] };
  // Errors are ignored: the only one that the engine survives is the broken pipe after `release`.
  new Worker(join(import.meta.dirname, 'directory-main.ts'), { workerData, trackUnmanagedFds: false }).on(
    'error',
    () => {},
  );
  return {
    beforeListening: readingToEnd(before.reading),
    afterListening: readingToEnd(after.reading),
    release: () => [before, after].forEach(({ reading }) => closeSync(reading)),
  };
}

export const readingToEnd = (descriptor: number): string =>
  `SELECT count() FROM file(${descriptor}, LineAsString) FORMAT Null`;

function openPipe(): { reading: number; writing: number } {
  const ends = Buffer.alloc(8);
  requireLibc('pipe', ends);
  return { reading: ends.readInt32LE(0), writing: ends.readInt32LE(4) };
}
