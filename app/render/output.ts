// Writes a rendered folder. It replaces only what it wrote before, and keeps a copy of whatever the user has edited.
import { createHash } from 'node:crypto';
import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, rmSync, statSync } from 'node:fs';
import { basename, dirname, join, relative } from 'node:path';
import { packagePath, readIfPresent, writeAtomically } from '../../infra/files.ts';
import { InputError } from '../../model/errors.ts';

/** The files that list the paths which the last run wrote, and their digests. */
const listFile = '.rendered';
const digestsFile = '.rendered-digests';
const copiesDir = 'edited';
const sourceDir = 'docker/source';

export interface Output {
  readonly files: Readonly<Record<string, string>>;
  /** The files and folders of firstflight's package to copy into `sourceDir`. */
  readonly source: readonly string[];
  /** The files that only their owner may read. */
  readonly private?: readonly string[];
}

const digestOf = (content: string | Buffer): string => createHash('sha256').update(content).digest('hex');
const isFile = (path: string): boolean => statSync(path, { throwIfNoEntry: false })?.isFile() ?? false;
const linesOf = (path: string): string[] => (readIfPresent(path) ?? '').split('\n');

function sourceFilesIn(dir: string): string[] {
  if (!existsSync(join(dir, sourceDir))) return [];
  const entries = readdirSync(join(dir, sourceDir), { recursive: true, withFileTypes: true });
  const paths = entries
    .filter((entry) => entry.isFile())
    .map(({ parentPath, name }) => relative(dir, join(parentPath, name)));
  return paths.filter((path) => !/\/(node_modules|target)\//.test(path));
}

function copySource(to: string, names: readonly string[]): void {
  rmSync(to, { recursive: true, force: true });
  for (const name of names.filter((one) => existsSync(packagePath(one)))) {
    cpSync(packagePath(name), join(to, name), { recursive: true, filter: (path) => basename(path) !== 'target' });
  }
}

/**
 * Backs up each file that the user has edited, and returns a note for each. A file without a recorded digest, such as
 * one from a release that kept none, counts as edited.
 */
function keepEdited(dir: string, before: readonly string[], { files }: Output): string[] {
  const digests = new Set(linesOf(join(dir, digestsFile)));
  const source = existsSync(join(dir, digestsFile)) ? sourceFilesIn(dir) : [];
  const edited = [...new Set([...before, ...Object.keys(files), ...source])].filter((path) => {
    const digest = isFile(join(dir, path)) && digestOf(readFileSync(join(dir, path)));
    return digest && !digests.has(`${digest}  ${path}`) && !(path in files && digest === digestOf(files[path]!));
  });
  const home = join(dir, copiesDir, new Date().toISOString().replaceAll(':', ''));
  return edited.map((path) => {
    cpSync(join(dir, path), join(home, path), { dereference: true });
    return `${path} was not as firstflight left it, perhaps edited. A copy of it is kept as ${join(home, path)}.`;
  });
}

/** Writes the folder. Returns the paths that it now manages, and notes for the user. */
export function writeOutput(dir: string, output: Output, force: boolean): { paths: string[]; notes: string[] } {
  const { files, source } = output;
  const paths = [...Object.keys(files), ...(source.length > 0 ? [sourceDir] : [])].sort();
  const before = linesOf(join(dir, listFile)).filter((path) => /^\.?\w/.test(path) && !path.includes('..'));
  const taken = paths.find((path) => !before.includes(path) && existsSync(join(dir, path)));
  if (taken && !force) {
    throw new InputError(`${join(dir, taken)} already exists`, 'Choose another folder, or replace it with --force.');
  }
  const notes = keepEdited(dir, before, output);
  // Containers read these as other users.
  const write = (path: string, content: string): void => {
    mkdirSync(dirname(join(dir, path)), { recursive: true });
    writeAtomically(join(dir, path), content, output.private?.includes(path) ? 0o600 : 0o644);
  };
  write(listFile, `${[...new Set([...before, ...paths])].join('\n')}\n`);
  for (const [path, content] of Object.entries(files)) {
    // A container that has mounted a file would go on seeing the one that was replaced.
    if (readIfPresent(join(dir, path)) !== content) write(path, content);
  }
  if (source.length > 0) copySource(join(dir, sourceDir), source);
  const gone = before.filter((path) => !paths.includes(path) && (path === sourceDir || isFile(join(dir, path))));
  for (const path of gone) rmSync(join(dir, path), { recursive: true });
  const digests = [...Object.keys(files), ...sourceFilesIn(dir)].map(
    (path) => `${digestOf(readFileSync(join(dir, path)))}  ${path}\n`,
  );
  write(digestsFile, digests.join(''));
  write(listFile, `${paths.join('\n')}\n`);
  return { paths, notes };
}
