import { randomBytes } from 'node:crypto';
import {
  accessSync,
  closeSync,
  constants,
  fsyncSync,
  lstatSync,
  mkdirSync,
  openSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { dirname, join } from 'node:path';
import { codeOf, InputError, messageOf } from '../model/errors.ts';

/** The folder that holds package.json. */
export const packageRoot = dirname(import.meta.dirname);

export function packagePath(...parts: string[]): string {
  return join(packageRoot, ...parts);
}

export function makePrivateDir(path: string): void {
  mkdirSync(path, { recursive: true, mode: 0o700 });
}

/**
 * Replaces a file so that a reader, or a restart after a crash, sees the old content or the new. The file is owner-only
 * by default. `prepare` may change the temporary file before it is renamed.
 */
export function writeAtomically(
  path: string,
  content: string | Uint8Array,
  mode = 0o600,
  prepare?: (draft: string) => void,
): void {
  makePrivateDir(dirname(path));
  const temporary = `${path}.${randomBytes(4).toString('hex')}.tmp`;
  const descriptor = openSync(temporary, 'wx', mode);
  try {
    writeFileSync(descriptor, content);
    prepare?.(temporary);
    fsyncSync(descriptor);
    renameSync(temporary, path);
  } finally {
    closeSync(descriptor);
    rmSync(temporary, { force: true });
  }
}

const writeCauses: Record<string, string> = {
  ENOENT: 'its folder does not exist',
  EACCES: 'permission denied',
  EISDIR: 'it is a folder',
};

function refuseToWrite(what: string, path: string, error: unknown): never {
  throw new InputError(`cannot write ${what} ${path}: ${writeCauses[codeOf(error) ?? ''] ?? messageOf(error)}`);
}

/** Whether the path is a link, a device or a pipe, such as /dev/stdout. A rename would replace it. */
const isSpecial = (path: string): boolean => lstatSync(path, { throwIfNoEntry: false })?.isFile() === false;

/** Throws if `writeUserFile` would. For a check before long work whose result goes to `path`. */
export function requireWritable(path: string, what = 'the file'): void {
  try {
    const target = statSync(path, { throwIfNoEntry: false });
    if (target?.isDirectory()) throw new Error(writeCauses.EISDIR);
    accessSync(target && isSpecial(path) ? path : dirname(path), constants.W_OK);
  } catch (error) {
    refuseToWrite(what, path, error);
  }
}

/** Writes a file that the user named. A failure leaves an earlier regular file as it was. */
export function writeUserFile(path: string, content: string, what = 'the file'): void {
  const temporary = `${path}.${process.pid}.tmp`;
  try {
    if (isSpecial(path)) return writeFileSync(path, content);
    writeFileSync(temporary, content);
    renameSync(temporary, path);
  } catch (error) {
    rmSync(temporary, { force: true });
    refuseToWrite(what, path, error);
  }
}

export function readIfPresent(path: string): string | undefined {
  try {
    return readFileSync(path, 'utf8');
  } catch (error) {
    if (codeOf(error) === 'ENOENT') return undefined;
    throw error;
  }
}
