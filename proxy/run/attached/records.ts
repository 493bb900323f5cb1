// Moves the lines of an attached Envoy's log into the spool, and rotates that log, which holds addresses.
// Envoy goes on writing while `up` is away, so its file is never the spool's to rename or delete.
import { appendFileSync, closeSync, constants, existsSync, fstatSync, linkSync, openSync } from 'node:fs';
import { readdirSync, readSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { makePrivateDir } from '../../../infra/files.ts';
import type { Layout } from '../../../model/layout.ts';
import type { Admin } from '../admin.ts';
import { createLog, recordsDir, recordsFile } from './folder.ts';

/** Four times a second, this is less than the collector can take, so a backlog does not overflow the spool. */
const chunkBytes = 2 << 20;
/** An earlier file is finished after a quiet that is longer than Envoy's default of 10 s between flushes. */
const usualPace = { rotateEveryMs: 60_000, quietMs: 15_000 };

export class RecordRelay {
  readonly #dir: string;
  readonly #layout: Layout;
  readonly #pace: typeof usualPace;
  /** How far each file has been copied, by inode. After a restart lines are copied again, and the store keeps one. */
  readonly #copied = new Map<number, number>();
  /** When Envoy last confirmed that it opened the live file. Until then it may be writing to an earlier one. */
  #reopenedAt: number | undefined;
  #rotatedAt = Date.now();
  #isBehind = false;

  constructor(dir: string, layout: Layout, pace = usualPace) {
    this.#pace = pace;
    this.#dir = dir;
    this.#layout = layout;
  }

  /** Records from before now are still waiting. */
  get isBehind(): boolean {
    return this.#isBehind;
  }

  #earlierFiles(): string[] {
    const names = readdirSync(recordsDir(this.#dir)).filter((name) => /^edge-\d+\.jsonl$/.test(name));
    return names.sort().map((name) => join(recordsDir(this.#dir), name));
  }

  /** Copies the next whole lines. If the file is `finishedBy` that time, its last bytes go too, and then the file. */
  #copy(path: string, finishedBy = 0): { isBehind: boolean; size: number } {
    // Envoy's user can write to this folder, and must not make us read another file.
    const descriptor = openSync(path, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK);
    try {
      const { ino, size, mtimeMs, nlink } = fstatSync(descriptor);
      const before = this.#copied.get(ino) ?? 0;
      const start = before <= size ? before : 0;
      const buffer = Buffer.allocUnsafe(Math.min(size - start, chunkBytes));
      const read = buffer.subarray(0, readSync(descriptor, buffer, 0, buffer.length, start));
      const isBehind = start + read.length < size;
      const isFinished = !isBehind && mtimeMs < finishedBy;
      const whole = read.lastIndexOf('\n') + 1;
      const length = isFinished || (isBehind && whole === 0) ? read.length : whole;
      appendFileSync(this.#layout.edgeLog, read.subarray(0, length), { mode: 0o600 });
      this.#copied.set(ino, start + length);
      if (isFinished) {
        rmSync(path);
        if (nlink === 1) this.#copied.delete(ino);
      }
      return { isBehind, size };
    } finally {
      closeSync(descriptor);
    }
  }

  /** The live file's name is never free, since an Envoy that starts just then might be unable to create it. */
  #rotate(): void {
    const live = recordsFile(this.#dir);
    rmSync(`${live}.new`, { force: true });
    createLog(`${live}.new`);
    if (existsSync(live)) linkSync(live, live.replace(/\.jsonl$/, `-${Date.now()}.jsonl`));
    renameSync(`${live}.new`, live);
    this.#rotatedAt = Date.now();
    this.#reopenedAt = undefined;
  }

  /** Reopening also makes Envoy write out what it has buffered. */
  async reopen(admin: Admin): Promise<void> {
    await admin.call('POST', '/reopen_logs');
    this.#reopenedAt = Date.now();
  }

  /** `admin` is undefined while no Envoy with the attached config answers. */
  async relay(admin: Admin | undefined): Promise<void> {
    makePrivateDir(this.#layout.spool);
    if (!existsSync(recordsFile(this.#dir))) this.#rotate();
    const quietSince = Date.now() - this.#pace.quietMs;
    const finishedBy = (this.#reopenedAt ?? Infinity) < quietSince ? quietSince : 0;
    const earlier = this.#earlierFiles();
    const isEarlierBehind = earlier.some((path) => this.#copy(path, finishedBy).isBehind);
    const live = isEarlierBehind ? { isBehind: true, size: 0 } : this.#copy(recordsFile(this.#dir));
    this.#isBehind = live.isBehind;
    if (!admin) return;
    if (live.size > 0 && Date.now() - this.#rotatedAt >= this.#pace.rotateEveryMs) this.#rotate();
    if (this.#reopenedAt === undefined) await this.reopen(admin);
  }
}
