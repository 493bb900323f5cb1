import { randomUUID } from 'node:crypto';
import { appendFileSync } from 'node:fs';
import { makePrivateDir } from '../files.ts';
import type { Layout } from '../../model/layout.ts';

export interface EventRecord {
  readonly event: string;
  readonly id: string;
  readonly time_ms: number;
  readonly edge: string;
  readonly payload: object;
}

/**
 * One event as a line of the spool. The store recognises an event by its first key. The leading newline ends a line
 * that a full disk left torn.
 */
export function eventLine(edge: string, type: string, payload: object): string {
  const record: EventRecord = { event: type, id: randomUUID(), time_ms: Date.now(), edge, payload };
  return `\n${JSON.stringify(record)}\n`;
}

/**
 * Adds a row to the store's `events`, by way of the spool and the collector like a connection's record. Gives false
 * if the disk would not take it.
 */
export function appendEvent(layout: Layout, edge: string, type: string, payload: object): boolean {
  try {
    makePrivateDir(layout.spool);
    appendFileSync(layout.eventLog, eventLine(edge, type, payload), { mode: 0o600 });
    return true;
  } catch {
    return false;
  }
}
