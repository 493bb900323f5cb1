// The embedded engine takes itself for a command-line tool, so its scalar file() reads any file for any user, whatever
// the grants. Two guards stand against that, and each holds without the other.
import { spawn } from 'node:child_process';
import { closeSync, mkdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { hasLandlock, restrictFiles } from './landlock.ts';
import { requireLibc } from './libc.ts';

/**
 * What the engine learns its limits from. No folder of programs or settings is here, since people keep keys in /etc
 * and /usr/local, and nor is the rest of /proc, which has the addresses of the edge's clients.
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

const [closeOnExec, coreSizeLimit] = [0o2000000, 4];

/** The engine's memory has the hash key and clients' addresses, and without a working directory each stop is an abort. */
export function forbidCoreDumps(): void {
  requireLibc('setrlimit', coreSizeLimit, Buffer.alloc(16));
}

/** Keeps the engine to its own folder, where the kernel can. Call it once the engine's library is loaded. */
export function keepToFolder(folder: string): void {
  // The data may be a link to another disk.
  if (hasLandlock()) restrictFiles({ writable: [folder, join(folder, 'data')], readable: systemFiles });
}

/**
 * Makes file() fail for every path, even in the engine's own folder, which has the client hash key and the owner's
 * password. It first resolves the working directory, so that is deleted. The engine needs one to start, though. So a
 * shell fills a pipe, which blocks it until the started engine reads; then it deletes the directory, and ends.
 *
 * Gives the statement that reads the pipe to its end. It must come before the engine listens.
 */
export function disableFileFunction(folder: string): string {
  // A new one, also because the engine loads any config.xml that it finds there.
  const directory = join(folder, 'empty');
  rmSync(directory, { recursive: true, force: true });
  mkdirSync(directory);
  process.chdir(directory);
  const ends = Buffer.alloc(8);
  // With the reading end too, the shell would wait for ever for an engine that failed to start.
  requireLibc('pipe2', ends, closeOnExec);
  const [reading, writing] = [ends.readInt32LE(0), ends.readInt32LE(4)];
  const script = 'printf "%200000s" ""; rmdir "$1"';
  spawn('/bin/sh', ['-c', script, 'firstflight-store', directory], { stdio: ['ignore', writing, 'inherit'] }).unref();
  closeSync(writing);
  return `SELECT count() FROM file(${reading}, LineAsString) FORMAT Null`;
}
