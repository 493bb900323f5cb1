// Landlock lets a process give up its access to files, with no privilege. The numbers are those of linux/landlock.h.
import { closeSync, existsSync, fstatSync, openSync } from 'node:fs';
import { callLibc, requireLibc } from './libc.ts';

const systemCalls = { createRuleset: 444, addRule: 445, restrictSelf: 446 };
const askVersion = 1;
const pathBeneath = 1;
const setNoNewPrivileges = 38;
const openPathOnly = 0o10000000;
const rights = { execute: 1n << 0n, readFile: 1n << 2n, readDir: 1n << 3n };

const version = (): number => callLibc('syscall', systemCalls.createRuleset, 0, 0, askVersion).value;

/** Whether the kernel has Landlock 2 (Linux 5.19). Version 1 forbids moves between folders, which ClickHouse needs. */
export function hasLandlock(): boolean {
  return version() >= 2;
}

/**
 * From now on the calling thread, and every thread that it starts, can open only these files and what is in these
 * folders, and can run no program. Paths that do not exist are left out.
 */
export function restrictFiles(paths: { readonly writable: string[]; readonly readable: string[] }): void {
  // Version 2 knows 14 rights, and version 3 adds truncation.
  const all = (1n << (version() >= 3 ? 15n : 14n)) - 1n;
  const attributes = Buffer.from(BigUint64Array.of(all).buffer);
  const ruleset = requireLibc('syscall', systemCalls.createRuleset, attributes, attributes.length, 0);
  for (const path of [...paths.writable, ...paths.readable].filter(existsSync)) {
    // Never closed: a rule holds for an inode, and /proc makes a new one for a file that nobody has open.
    const descriptor = openSync(path, openPathOnly);
    const reading = rights.readFile | (fstatSync(descriptor).isDirectory() ? rights.readDir : 0n);
    const rule = Buffer.alloc(12);
    rule.writeBigUInt64LE(paths.writable.includes(path) ? all & ~rights.execute : reading);
    rule.writeInt32LE(descriptor, 8);
    requireLibc('syscall', systemCalls.addRule, ruleset, pathBeneath, rule, 0);
  }
  requireLibc('prctl', setNoNewPrivileges, 1, 0, 0, 0);
  requireLibc('syscall', systemCalls.restrictSelf, ruleset, 0);
  closeSync(ruleset);
}
