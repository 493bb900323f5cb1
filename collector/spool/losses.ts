// Takes the module's counts of dropped records to the store.
//
// The module counts in the name of an empty file, `dropped-PROCESS-CAUSE-COUNT`. Renaming that to `taken-ID-CAUSE-COUNT`
// makes the module start another. The event then has that id, so that the store keeps one copy after any crash.
// Nothing here awaits, so `status` never sees a count in two places.
import { randomUUID } from 'node:crypto';
import { lstatSync, readdirSync, renameSync, unlinkSync } from 'node:fs';
import { join } from 'node:path';
import { readIfPresent, writeAtomically } from '../../infra/files.ts';
import type { EventRecord } from '../../infra/host/events.ts';
import { codeOf } from '../../model/errors.ts';
import type { Layout } from '../../model/layout.ts';

interface Count {
  readonly name: string;
  readonly isTaken: boolean;
  readonly id: string;
  readonly cause: string;
  readonly records: number;
}

/** The file with the sum of all reported drops, followed by the ids of the counts that were last added to it. */
const totalFileOf = ({ root }: Layout): string => join(root, 'dropped-records');

function totalWith(layout: Layout, counts: readonly Count[]): number {
  const [total, ...added] = (readIfPresent(totalFileOf(layout)) ?? '').split('\n');
  return counts.filter(({ id }) => !added.includes(id)).reduce((sum, { records }) => sum + records, Number(total) || 0);
}

function unlessMissing<T>(access: () => T): T | undefined {
  try {
    return access();
  } catch (error) {
    if (codeOf(error) === 'ENOENT') return undefined;
    throw error;
  }
}

function countsIn(dir: string): Count[] {
  return (unlessMissing(() => readdirSync(dir)) ?? []).flatMap((name) => {
    const [, kind, id = '', cause = '', records] = /^(dropped|taken)-([\w-]+)-([a-z_]+)-(\d{1,15})$/.exec(name) ?? [];
    return kind ? { name, isTaken: kind === 'taken', id, cause, records: Number(records) } : [];
  });
}

/** All that this edge has dropped, reported or not. */
export const droppedRecords = (layout: Layout, dir: string): number => totalWith(layout, countsIn(dir));

/** The warning for `status`, if there is one. */
export function describeDrops(layout: Layout, dropped: number): string[] {
  const causes = 'at collector.log_limit, or because the disk was full or stalled';
  return dropped > 0
    ? [`${dropped} records were dropped, ${causes}. Delete ${totalFileOf(layout)} to clear this.`]
    : [];
}

/** Writes one log of events, unless the last one is still waiting: a long outage must not fill the disk with them. */
export function reportLosses(layout: Layout, dir: string, edge: string): void {
  const counts = countsIn(dir);
  if (counts.length === 0 || readdirSync(layout.spool).some((name) => /^events-losses-\d+\.jsonl$/.test(name))) return;
  for (const { name, cause, records } of counts.some(({ isTaken }) => isTaken) ? [] : counts) {
    unlessMissing(() => renameSync(join(dir, name), join(dir, `taken-${randomUUID()}-${cause}-${records}`)));
  }
  const taken = countsIn(dir).filter(({ isTaken }) => isTaken);
  if (taken.length === 0) return;
  const lines = taken.map(({ name, id, cause, records }) => {
    const time_ms = Math.floor(lstatSync(join(dir, name)).ctimeMs);
    const event: EventRecord = { event: 'loss', id, time_ms, edge, payload: { cause, records_at_most: records } };
    return `${JSON.stringify(event)}\n`;
  });
  writeAtomically(join(layout.spool, `events-losses-${Date.now()}.jsonl`), lines.join(''));
  writeAtomically(totalFileOf(layout), [totalWith(layout, taken), ...taken.map(({ id }) => id)].join('\n'));
  for (const { name } of taken) unlinkSync(join(dir, name));
}
