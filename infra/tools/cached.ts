import { createHash } from 'node:crypto';
import { createReadStream, existsSync, readdirSync, readFileSync } from 'node:fs';
import { mkdir, rename, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { CheckError } from '../../model/errors.ts';
import type { Tool, Toolbox } from './toolbox.ts';

export interface CachedToolSpec extends Pick<Tool, 'name' | 'setting' | 'obstacle'> {
  /** Changes whenever the result would: a version, or a hash of the sources. */
  readonly key: () => string;
  readonly file: string;
  /** A copy that the machine already has. */
  readonly findElsewhere?: Tool['find'];
  /** Makes `file` in the empty folder `dir`. */
  readonly make: (dir: string, toolbox: Toolbox) => Promise<void>;
}

/**
 * A tool kept in the cache folder. It gets its final name only when whole, so an interrupted install is never used;
 * the next one resumes from the package manager's or compiler's own cache.
 */
export function cachedTool(spec: CachedToolSpec): Tool {
  const home = (toolbox: Toolbox): string => join(toolbox.cacheDir, `${spec.name}-${spec.key()}`);
  return {
    name: spec.name,
    setting: spec.setting,
    obstacle: spec.obstacle,
    async find(toolbox) {
      const path = join(home(toolbox), spec.file);
      return (await spec.findElsewhere?.(toolbox)) ?? (existsSync(path) ? path : undefined);
    },
    async install(toolbox) {
      const dir = home(toolbox);
      const partial = `${dir}.partial`;
      for (const stale of [dir, partial]) await rm(stale, { recursive: true, force: true });
      await mkdir(partial, { recursive: true });
      await spec.make(partial, toolbox);
      await rename(partial, dir);
    },
  };
}

/** A short hash of the files below `dir`, apart from build output and fuzzing material. */
export function hashSources(dir: string): string {
  const hash = createHash('sha256');
  const visit = (relative: string): void => {
    const entries = readdirSync(join(dir, relative), { withFileTypes: true });
    for (const entry of entries.sort((a, b) => (a.name < b.name ? -1 : 1))) {
      if (entry.name.startsWith('.') || entry.name === 'target' || entry.name === 'fuzz') continue;
      const path = join(relative, entry.name);
      if (entry.isDirectory()) visit(path);
      else hash.update(`${path}\0`).update(readFileSync(join(dir, path)));
    }
  };
  visit('.');
  return hash.digest('hex').slice(0, 16);
}

/** Fails unless a download has the pinned digest. */
export async function verifyDownload(path: string, algorithm: 'sha256' | 'sha512', expected: Buffer): Promise<void> {
  const hash = createHash(algorithm);
  await pipeline(createReadStream(path), hash);
  if (!hash.digest().equals(expected)) throw new CheckError(`${path} does not have the pinned ${algorithm} digest`);
}
