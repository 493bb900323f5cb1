import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { codeOf, messageOf } from '../../model/errors.ts';
import { sum } from '../../queries/stats/clusters.ts';
import { BoundedFolder } from './bounded-folder.ts';
import { RefusedError } from './collector.ts';
import type { CheckRecord } from './check-record.ts';
import type { PageLoad } from './page-load.ts';

const filesPerBatch = 200;
/** Under the 1 MB that proxies commonly allow, once compressed. */
const bytesPerBatch = 900_000;
const mostUnwritten = 5000;
const recordsIn = (name: string): number => Number(/\.(\d+)\.json$/.exec(name)?.[1] ?? 0);

function fileNameOf(records: readonly (PageLoad | CheckRecord)[]): string {
  const first = records[0]!;
  return `${'check_id' in first ? first.check_id : first.visit_id}.${records.length}.json`;
}

/**
 * Results that wait on disk for the collector, one file for each visit or check. A file is deleted only once the
 * collector has taken it. After a crash it may be sent twice, and the store deduplicates it.
 */
export class Spool<Item extends PageLoad | CheckRecord = PageLoad> {
  readonly #folder: BoundedFolder;
  readonly #refused: BoundedFolder;
  readonly #warn: (message: string) => void;
  readonly #noun: string;
  /** Records that wait in memory, because the disk is full or read-only. */
  readonly #unwritten: Item[] = [];

  constructor(dir: string, limitBytes: number, warn: (message: string) => void, noun = 'page loads') {
    this.#folder = new BoundedFolder(dir, limitBytes);
    this.#refused = new BoundedFolder(`${dir}-refused`, limitBytes / 10);
    this.#warn = warn;
    this.#noun = noun;
  }

  add(records: readonly Item[]): void {
    let dropped: string[];
    try {
      dropped = this.#folder.add(fileNameOf(records), JSON.stringify(records));
    } catch (error) {
      if (this.#unwritten.length >= mostUnwritten)
        return this.#warn(`${records.length} ${this.#noun} were dropped: ${messageOf(error)}`);
      if (this.#unwritten.length === 0) this.#warn(`Results wait in memory, not on disk: ${messageOf(error)}`);
      return void this.#unwritten.push(...records);
    }
    if (dropped.length > 0) this.#warn(`The spool is full: ${sum(dropped.map(recordsIn))} ${this.#noun} were dropped.`);
  }

  size(): { records: number; bytes: number } {
    const files = this.#folder.list();
    const records = this.#unwritten.length + sum(files.map(({ name }) => recordsIn(name)));
    return { records, bytes: sum(files.map(({ bytes }) => bytes)) };
  }

  /** Sends everything, oldest first. If `send` throws, the rest stays, unless the collector refused it for good. */
  async drain(send: (records: Item[]) => Promise<void>): Promise<void> {
    const unwritten = [...this.#unwritten];
    if (unwritten.length > 0) await this.#deliver(unwritten, send);
    this.#unwritten.splice(0, unwritten.length);
    for (;;) {
      const files = this.#folder.list().filter(({ name }) => recordsIn(name) > 0);
      let bytes = 0;
      const batch = files
        .slice(0, filesPerBatch)
        .filter((file, index) => (bytes += file.bytes) <= bytesPerBatch || index === 0)
        .map(({ name }) => name);
      if (batch.length === 0) return;
      const records = batch.flatMap((name) => this.#read(name));
      if (records.length > 0) await this.#deliver(records, send);
      for (const name of batch) this.#folder.remove(name);
    }
  }

  async #deliver(records: Item[], send: (records: Item[]) => Promise<void>): Promise<void> {
    try {
      await send(records);
    } catch (error) {
      if (!(error instanceof RefusedError)) throw error;
      this.#refused.add(fileNameOf(records), JSON.stringify(records));
      this.#warn(
        `The collector refused ${records.length} ${this.#noun}: ${error.message}. ` +
          `To send them again, move them from ${this.#refused.dir} to ${this.#folder.dir}.`,
      );
    }
  }

  #read(name: string): Item[] {
    try {
      return JSON.parse(readFileSync(join(this.#folder.dir, name), 'utf8')) as Item[];
    } catch (error) {
      if (error instanceof SyntaxError) this.#warn(`The spool's file ${name} is damaged, and was dropped.`);
      else if (codeOf(error) !== 'ENOENT') throw error;
      return [];
    }
  }
}
