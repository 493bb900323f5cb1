// The newest abort of each experiment, as an empty file `aborts/ID-EXPERIMENT` in the folder that Envoy shares.
//
// The module gives everyone control until it has a split that was decided after that abort. The file is there from the
// start, so that an abort is only a rename, which needs no room on the disk.
import { chmodSync, closeSync, lstatSync, lutimesSync, openSync, readdirSync, renameSync } from 'node:fs';
import { join } from 'node:path';
import { z } from 'zod';
import { readIfPresent, writeAtomically } from '../../infra/files.ts';
import { codeOf } from '../../model/errors.ts';
import type { Stage } from '../../model/split.ts';

export const abortsDir = (sharedDir: string): string => join(sharedDir, 'aborts');
const fileOf = (sharedDir: string, experiment: string, id: number): string =>
  join(abortsDir(sharedDir), `${String(id).padStart(16, '0')}-${experiment}`);

/** Who aborted, and why. It is kept beside the abort's file where no stage can be saved, as under a broken config. */
export type AbortNote = Pick<Stage, 'actor' | 'reasons'>;

const noteSchema = z.object({ id: z.number(), actor: z.string(), reasons: z.array(z.string()) });
const noteFile = (sharedDir: string): string => join(abortsDir(sharedDir), 'note.json');

function saveNote(sharedDir: string, id: number, note: AbortNote): void {
  try {
    // It may be written under sudo, and read by the user that `up` runs as.
    writeAtomically(noteFile(sharedDir), JSON.stringify({ id, ...note }), 0o600, (draft) => chmodSync(draft, 0o644));
  } catch {
    // On a full disk the abort goes ahead without it.
  }
}

/** The note of the abort with this id, if it has one. */
export function readAbortNote(sharedDir: string, id: number): AbortNote | undefined {
  try {
    const { id: own, ...note } = noteSchema.parse(JSON.parse(readIfPresent(noteFile(sharedDir)) ?? ''));
    return own === id ? note : undefined;
  } catch {
    return undefined;
  }
}

/**
 * The ids of the experiment's abort files, in order. Undefined if the folder is not set up for Envoy, or is another
 * user's.
 */
function idsIn(sharedDir: string, experiment: string): number[] | undefined {
  try {
    const names = readdirSync(abortsDir(sharedDir)).filter(
      (name) => /^\d{16}-/.test(name) && name.slice(17) === experiment,
    );
    return names.map((name) => Number(name.slice(0, 16))).sort((a, b) => a - b);
  } catch (error) {
    if (['ENOENT', 'ENOTDIR', 'EACCES'].includes(codeOf(error) ?? '')) return undefined;
    throw error;
  }
}

export function markedAbort(sharedDir: string, experiment: string): { id: number; time: Date } | undefined {
  const id = idsIn(sharedDir, experiment)?.at(-1);
  if (!id) return undefined;
  const stats = lstatSync(fileOf(sharedDir, experiment, id), { throwIfNoEntry: false });
  // It is gone only if a newer abort has just renamed it.
  return stats ? { id, time: stats.mtime } : markedAbort(sharedDir, experiment);
}

/** Marks an abort, and tells whether there is a folder to mark it in. With the id 0, this only makes the file. */
export function markAbort(
  sharedDir: string,
  experiment: string,
  id: number,
  { time = new Date(), note }: { time?: Date; note?: AbortNote | undefined } = {},
): boolean {
  const ids = idsIn(sharedDir, experiment);
  if (!ids) return false;
  if (ids.length === 0) closeSync(openSync(fileOf(sharedDir, experiment, 0), 'a'));
  const newest = ids.at(-1) ?? 0;
  if (newest >= id) return true;
  // The note comes first, since `up` publishes an abort as soon as it sees one.
  if (note) saveNote(sharedDir, id, note);
  try {
    lutimesSync(fileOf(sharedDir, experiment, newest), time, time);
    renameSync(fileOf(sharedDir, experiment, newest), fileOf(sharedDir, experiment, id));
    return true;
  } catch (error) {
    if (codeOf(error) === 'ENOENT') return markAbort(sharedDir, experiment, id, { time, note });
    throw error;
  }
}
