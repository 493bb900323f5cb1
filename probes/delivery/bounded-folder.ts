import { mkdirSync, readdirSync, renameSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

export interface StoredFile {
  readonly name: string;
  readonly bytes: number;
  readonly writtenMs: number;
}

const draftSuffix = '.draft';
const abandonedAfterMs = 60_000;

/** Files that outlive a crash and stay within a size: the oldest go first. Several agents may share the folder. */
export class BoundedFolder {
  readonly dir: string;
  readonly #limitBytes: number;
  #known = new Map<string, StoredFile>();

  constructor(dir: string, limitBytes: number) {
    this.dir = dir;
    this.#limitBytes = limitBytes;
  }

  /** Oldest first. */
  list(): StoredFile[] {
    mkdirSync(this.dir, { recursive: true, mode: 0o700 });
    const files = readdirSync(this.dir).flatMap((name) => this.#known.get(name) ?? this.#inspect(name));
    this.#known = new Map(files.map((file) => [file.name, file]));
    return files.sort((a, b) => a.writtenMs - b.writtenMs || (a.name < b.name ? -1 : 1));
  }

  #inspect(name: string): StoredFile[] {
    const stats = statSync(join(this.dir, name), { throwIfNoEntry: false });
    if (!stats?.isFile()) return [];
    if (!name.endsWith(draftSuffix)) return [{ name, bytes: stats.size, writtenMs: stats.mtimeMs }];
    if (Date.now() - stats.mtimeMs > abandonedAfterMs) this.remove(name);
    return [];
  }

  /**
   * Writes a file, and gives the names of those that were dropped to make room. One over the limit is dropped itself.
   */
  add(name: string, content: string | Uint8Array): string[] {
    const size = Buffer.byteLength(content);
    if (size > this.#limitBytes) return [name];
    const files = this.list();
    let bytes = files.reduce((sum, file) => sum + file.bytes, size);
    const dropped: string[] = [];
    for (const file of files) {
      if (bytes <= this.#limitBytes) break;
      this.remove(file.name);
      dropped.push(file.name);
      bytes -= file.bytes;
    }
    const path = join(this.dir, name);
    writeFileSync(path + draftSuffix, content, { mode: 0o600, flush: true });
    renameSync(path + draftSuffix, path);
    return dropped;
  }

  remove(name: string): void {
    rmSync(join(this.dir, name), { force: true });
  }
}
