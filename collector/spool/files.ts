// Closes the logs and deletes them once the store has them, since they hold addresses.
import { constants } from 'node:fs';
import { type FileHandle, lstat, open, readdir, rename, unlink } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { eventLine } from '../../infra/host/events.ts';
import { codeOf } from '../../model/errors.ts';
import type { Store } from '../../model/store.ts';
import type { Acks } from './acks.ts';

export interface SpoolFile {
  readonly path: string;
  readonly bytes: number;
  /** When it was closed. Undefined for a file that is still being written. */
  readonly rotatedMs: number | undefined;
}

const largestFileBytes = 64e6;

/** The result, or undefined if the file is gone: the module renames files too, and several jobs delete them. */
export function unlessGone<T>(access: Promise<T>): Promise<T | undefined> {
  return access.catch((error) => (codeOf(error) === 'ENOENT' ? undefined : Promise.reject(error)));
}

export const bytesOf = (files: readonly SpoolFile[]): number => files.reduce((sum, { bytes }) => sum + bytes, 0);

/** The logs in these folders, the oldest first. */
export async function listSpool(dirs: readonly string[]): Promise<SpoolFile[]> {
  const paths = await Promise.all(
    dirs.map(async (dir) => (await unlessGone(readdir(dir)))?.map((name) => join(dir, name))),
  );
  const files = await Promise.all(
    paths.flat().map(async (path) => {
      const stats = path?.endsWith('.jsonl') ? await unlessGone(lstat(path)) : undefined;
      // Envoy's user can write to the folder, and must not make us write to some other file.
      if (!path || !stats?.isFile() || stats.nlink > 1) return [];
      const stamp = /-(\d+)\.jsonl$/.exec(path)?.[1];
      return [{ path, bytes: stats.size, rotatedMs: stamp ? +stamp : undefined }];
    }),
  );
  return files.flat().sort((a, b) => (a.rotatedMs ?? Infinity) - (b.rotatedMs ?? Infinity) || 0);
}

const isClosedPartOf = (live: SpoolFile, { path, rotatedMs }: SpoolFile): boolean =>
  path === live.path.replace(/\.jsonl$/, `-${rotatedMs}.jsonl`);

/**
 * The open files that should be closed now: the large ones and, when `isDue`, the others too. A small one stays open
 * while its predecessor is undelivered, since the module and the collector scan every file in each round, and an outage
 * must not leave thousands.
 */
export function readyToClose(files: readonly SpoolFile[], limitBytes: number, isDue: boolean): SpoolFile[] {
  return files.filter((file) => {
    if (file.rotatedMs !== undefined) return false;
    if (file.bytes >= Math.min(largestFileBytes, limitBytes / 8)) return true;
    return isDue && (file.bytes >= limitBytes / 256 || !files.some((other) => isClosedPartOf(file, other)));
  });
}

/**
 * Closes a log by renaming it. The writer then opens a new file, and the collector follows the old one by its content.
 */
export async function rotate(file: SpoolFile): Promise<void> {
  await unlessGone(rename(file.path, file.path.replace(/\.jsonl$/, `-${Date.now()}.jsonl`)));
}

/** Runs `work` on the open file, unless it is gone. O_CREAT would bring back a file that has just been deleted. */
async function withFile<T>(
  file: SpoolFile,
  flags: number,
  work: (handle: FileHandle) => Promise<T>,
): Promise<T | undefined> {
  const handle = await unlessGone(open(file.path, flags | constants.O_NOFOLLOW | constants.O_NONBLOCK));
  return handle && work(handle).finally(() => handle.close());
}

interface EndEvent {
  readonly id: string;
  readonly timeMs: number;
  readonly collector: string;
}

const endPattern = /\n\{"event":"log_end","id":"([\da-f-]{36})","time_ms":(\d+),.*"collector":"([\w-]+)"\}\}\n$/;

/** The event that ends the file, unless more was written behind it. */
function endOf(file: SpoolFile): Promise<EndEvent | undefined> {
  return withFile(file, constants.O_RDONLY, async (handle) => {
    const { size } = await handle.stat();
    const length = Math.min(size, 4096);
    const { buffer } = await handle.read(Buffer.alloc(length), 0, length, size - length);
    const [, id, timeMs, collector] = endPattern.exec(buffer.toString()) ?? [];
    return id && collector ? { id, timeMs: Number(timeMs), collector } : undefined;
  });
}

/**
 * Ends each file with an event, and gives the files that the store has whole: their event is there, and the collector
 * has had every line up to it acknowledged. The store acknowledges an insert only once it is on its disk.
 */
export async function findShipped(
  files: readonly SpoolFile[],
  edge: string,
  store: Store,
  acks: Acks,
): Promise<{ file: SpoolFile; remove(): Promise<boolean> }[]> {
  const collector = files.length > 0 ? await acks.collector() : undefined;
  if (!collector) return [];
  const ended: { file: SpoolFile; end: EndEvent }[] = [];
  const markEnd = (handle: FileHandle): Promise<void> => handle.appendFile(eventLine(edge, 'log_end', { collector }));
  for (const file of files) {
    // A file that cannot be read stays, and must not keep the others.
    const end = await endOf(file).catch(() => undefined);
    // A collector's counters begin at its start, so the file needs a new end event after each restart.
    if (end?.collector === collector) ended.push({ file, end });
    // On a full disk this fails, and deleting the others is what makes room.
    else await withFile(file, constants.O_WRONLY | constants.O_APPEND, markEnd).catch(() => {});
  }
  if (ended.length === 0) return [];
  const arrived = await store.rows<{ id: string }>(
    `SELECT id FROM edge_events
     WHERE type = 'log_end' AND time >= fromUnixTimestamp64Milli({since:Int64}) AND id IN {ids:Array(UUID)}`,
    { since: Math.min(...ended.map(({ end }) => end.timeMs)), ids: ended.slice(0, 500).map(({ end }) => end.id) },
    { signal: AbortSignal.timeout(5000) },
  );
  const seen = arrived.map(({ id }) => id);
  const through = seen.length > 0 ? await acks.confirm(collector, seen) : [];
  return ended
    .filter(({ end }) => through.includes(end.id))
    .map(({ file, end }) => ({
      file,
      async remove() {
        if ((await endOf(file))?.id !== end.id) return false;
        await unlessGone(unlink(file.path));
        return true;
      },
    }));
}

/** Logs smaller than this reach the store in one batch with the heartbeats, so they are no backlog. */
const batchBytes = 16e6;
const overdueMs = 60_000;

/** Since when records have been waiting in these closed logs, if they are many and should have been delivered by now. */
export function backlogSince(files: readonly SpoolFile[], nowMs: number): number | undefined {
  const overdue = files.filter(({ rotatedMs }) => nowMs - rotatedMs! > overdueMs);
  return bytesOf(overdue) > batchBytes ? overdue[0]!.rotatedMs : undefined;
}

/** Deletes the oldest logs of heartbeats while the spool is over its limit. The module limits the records itself. */
export async function trimHeartbeats(files: readonly SpoolFile[], limitBytes: number): Promise<void> {
  let bytes = bytesOf(files);
  for (const file of files.filter(({ path }) => /^events-\d+\.jsonl$/.test(basename(path)))) {
    if (bytes <= limitBytes) break;
    await unlessGone(unlink(file.path));
    bytes -= file.bytes;
  }
}
