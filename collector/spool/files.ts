// Rotates the spool's files and deletes them once the store has them, since they hold addresses.
import { constants } from 'node:fs';
import { appendFile, open, readdir, rename, stat, unlink } from 'node:fs/promises';
import { join } from 'node:path';
import { codeOf } from '../../model/errors.ts';
import type { Layout } from '../../model/layout.ts';
import type { Store } from '../../model/store.ts';
import { eventLine, type EventRecord } from '../../infra/host/events.ts';
import type { Receipts } from './receipts.ts';

export interface SpoolFile {
  readonly path: string;
  readonly bytes: number;
  /** When it was rotated. Undefined for a file that is still being written. */
  readonly rotatedMs: number | undefined;
  readonly modifiedMs: number;
}

/** Undefined if the file is gone. `deleteShipped` and `enforceLimit` run side by side, and each deletes files. */
function unlessGone<T>(access: Promise<T>): Promise<T | undefined> {
  return access.catch((error) => (codeOf(error) === 'ENOENT' ? undefined : Promise.reject(error)));
}

/** False if it was gone already. */
async function remove(file: SpoolFile): Promise<boolean> {
  return (await unlessGone(unlink(file.path).then(() => true))) ?? false;
}

export async function listSpool({ spool }: Layout): Promise<SpoolFile[]> {
  const names = (await readdir(spool)).filter((name) => name.endsWith('.jsonl'));
  const files = await Promise.all(
    names.map(async (name) => {
      const path = join(spool, name);
      const stats = await unlessGone(stat(path));
      const stamp = /-(\d+)\.jsonl$/.exec(name)?.[1];
      return stats
        ? [{ path, bytes: stats.size, modifiedMs: stats.mtimeMs, rotatedMs: stamp ? +stamp : undefined }]
        : [];
    }),
  );
  return files.flat().sort((a, b) => (a.rotatedMs ?? Infinity) - (b.rotatedMs ?? Infinity) || 0);
}

/** The writer notices that its path is gone, and opens a new file. The collector follows the old one by its content. */
export async function rotate(file: SpoolFile): Promise<void> {
  await rename(file.path, file.path.replace(/\.jsonl$/, `-${Date.now()}.jsonl`));
}

/** The event that ends the file, unless more was written behind it. */
async function endOf(file: SpoolFile): Promise<EventRecord | undefined> {
  const handle = await unlessGone(open(file.path));
  if (!handle) return undefined;
  try {
    const { size } = await handle.stat();
    const length = Math.min(size, 512);
    const { buffer } = await handle.read(Buffer.alloc(length), 0, length, size - length);
    const line = /^(\{"event":"log_end",.*\}\})\n$(?![^])/m.exec(buffer.toString())?.[1];
    return line === undefined ? undefined : (JSON.parse(line) as EventRecord);
  } finally {
    await handle.close();
  }
}

/** Without O_CREAT, which would bring back a file that has just been deleted. */
const appendOnly = { flag: constants.O_WRONLY | constants.O_APPEND };

/**
 * Ends each file with an event, and deletes those whose event is in the store: every line before it is there too, or in
 * the queue. `receipts` is for a collector that has none.
 */
export async function deleteShipped(
  files: readonly SpoolFile[],
  edge: string,
  store: Store,
  receipts?: Receipts,
): Promise<void> {
  if (files.length === 0) return;
  const collector = await receipts?.collector();
  if (receipts && !collector) return;
  const ended: { file: SpoolFile; end: EventRecord }[] = [];
  for (const file of files) {
    const end = await endOf(file);
    // An end counts only for the collector that it names, and one that names none only where there is a queue.
    if (end && (end.payload as { collector?: string }).collector === collector) ended.push({ file, end });
    // On a full disk this fails, and deleting the others is what makes room.
    else await appendFile(file.path, eventLine(edge, 'log_end', { collector }), appendOnly).catch(() => {});
  }
  if (ended.length === 0) return;
  const arrived = await store.rows<{ id: string }>(
    `SELECT id FROM edge_events
     WHERE type = 'log_end' AND time >= fromUnixTimestamp64Milli({since:Int64}) AND id IN {ids:Array(UUID)}`,
    { since: Math.min(...ended.map(({ end }) => end.time_ms)), ids: ended.slice(0, 500).map(({ end }) => end.id) },
    { signal: AbortSignal.timeout(5000) },
  );
  const seen = arrived.map(({ id }) => id);
  const through = receipts && seen.length > 0 ? await receipts.confirm(collector!, seen) : seen;
  for (const { file, end } of ended) {
    if (through.includes(end.id) && (await endOf(file))?.id === end.id) await remove(file);
  }
}

/** Logs smaller than this reach the store in one batch with the heartbeats. */
const batchBytes = 16e6;
const overdueMs = 60_000;

/** When the oldest of these rotated logs was rotated, if they are many and should have been delivered by now. */
export function backlogSince(files: readonly SpoolFile[], nowMs: number): number | undefined {
  const overdue = files.filter(({ rotatedMs }) => nowMs - rotatedMs! > overdueMs);
  return overdue.reduce((sum, { bytes }) => sum + bytes, 0) > batchBytes ? overdue[0]!.rotatedMs : undefined;
}

async function countRecords(file: SpoolFile): Promise<number> {
  const handle = await unlessGone(open(file.path));
  let records = 0;
  for await (const line of handle?.readLines() ?? []) {
    if (line !== '' && !line.startsWith('{"event":')) records++;
  }
  return records;
}

/**
 * Deletes the oldest rotated files until the spool fits. Yields how many records each had, the most that is lost, so
 * that an error at one file leaves the earlier ones counted. A file that `deleteShipped` took first is no loss.
 */
export async function* enforceLimit(files: readonly SpoolFile[], limitBytes: number): AsyncGenerator<number> {
  let bytes = files.reduce((sum, file) => sum + file.bytes, 0);
  for (const file of files) {
    if (bytes <= limitBytes || file.rotatedMs === undefined) break;
    const records = await countRecords(file);
    if ((await remove(file)) && records > 0) yield records;
    bytes -= file.bytes;
  }
}
