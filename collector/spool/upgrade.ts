// Readies the waiting records of a data folder of format 20, in which Envoy's own file log wrote them.
import { existsSync, readdirSync, realpathSync } from 'node:fs';
import { readFile, rm } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { writeAtomically } from '../../infra/files.ts';
import { eventLine } from '../../infra/host/events.ts';
import { isOpenForWriting } from '../../infra/process/proc.ts';
import { type EdgeHome, layoutOf, recordsDirOf, sharedDirOf } from '../../model/layout.ts';
import { listSpool, type SpoolFile, unlessGone } from './files.ts';

/**
 * Whether an Envoy that has not been restarted since may still write to this file. It would not notice a rename. A
 * team's Envoy can be out of sight, in a container or as another user, so its log also waits for a successor's socket.
 */
export function isInUseByFileLog(home: EdgeHome, { path }: SpoolFile): boolean {
  if (basename(path) !== 'edge.jsonl') return false;
  const sockets = join(sharedDirOf(home), 'envoys');
  const isTeams = dirname(path) !== layoutOf(home.data_dir).spool;
  if (isTeams && !(existsSync(sockets) && readdirSync(sockets).length > 0)) return true;
  return isOpenForWriting(join(realpathSync(dirname(path)), basename(path)));
}

/** Converts the old logs. It runs before the collector starts. */
export async function upgradeLogs(home: EdgeHome, stateDir: string, edge: string): Promise<void> {
  // The old collector's offsets. They include each log's first lines, and so addresses.
  for (const log of ['edge', 'events']) await rm(join(stateDir, `receiver_filelog_${log}`), { force: true });
  const { spool } = layoutOf(home.data_dir);
  if (recordsDirOf(home) === spool) return;
  // A team's Envoy's log was copied into the spool, and from its beginning after each restart. The collector takes
  // files that begin alike for one, and would skip lines. So each copy gets a first line of its own.
  const nextCopy = async (): Promise<SpoolFile | undefined> =>
    (await listSpool([spool])).find(({ path }) => /^edge(-\d+)?\.jsonl$/.test(basename(path)));
  for (let copy = await nextCopy(); copy; copy = await nextCopy()) {
    const lines = await unlessGone(readFile(copy.path));
    if (!lines) continue;
    const start = Buffer.from(eventLine(edge, 'log_start', {}));
    const name = `edge-${copy.rotatedMs === undefined ? 'last-' : ''}copy-${copy.rotatedMs ?? Date.now()}.jsonl`;
    writeAtomically(join(spool, name), Buffer.concat([start, lines]));
    await rm(copy.path, { force: true });
  }
}
