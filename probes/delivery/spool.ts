import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { codeOf, messageOf } from '../../model/errors.ts';
import { BoundedFolder } from './bounded-folder.ts';
import { RefusedError } from './collector.ts';
import type { PageLoad } from './page-load.ts';

const visitsPerBatch = 200;
/** Under the 1 MB that proxies commonly allow, once compressed. */
const bytesPerBatch = 900_000;
const mostUnwritten = 5000;
const pagesIn = (name: string): number => Number(/\.(\d+)\.json$/.exec(name)?.[1] ?? 0);
const fileNameOf = (pages: readonly PageLoad[]): string => `${pages[0]?.visit_id}.${pages.length}.json`;
const total = (numbers: readonly number[]): number => numbers.reduce((sum, number) => sum + number, 0);

/**
 * Results on their way to the collector, one file for each visit. A file goes only once the collector has taken it,
 * so a crash may send it again, and the store shows it once.
 */
export class Spool {
  readonly #folder: BoundedFolder;
  readonly #refused: BoundedFolder;
  readonly #warn: (message: string) => void;
  /** What a full or read-only disk refused. */
  readonly #unwritten: PageLoad[] = [];

  constructor(dir: string, limitBytes: number, warn: (message: string) => void) {
    this.#folder = new BoundedFolder(dir, limitBytes);
    this.#refused = new BoundedFolder(`${dir}-refused`, limitBytes / 10);
    this.#warn = warn;
  }

  add(pages: readonly PageLoad[]): void {
    let dropped: string[];
    try {
      dropped = this.#folder.add(fileNameOf(pages), JSON.stringify(pages));
    } catch (error) {
      if (this.#unwritten.length >= mostUnwritten)
        return this.#warn(`${pages.length} page loads were dropped: ${messageOf(error)}`);
      if (this.#unwritten.length === 0) this.#warn(`Results wait in memory, not on disk: ${messageOf(error)}`);
      return void this.#unwritten.push(...pages);
    }
    if (dropped.length > 0) this.#warn(`The spool is full: ${total(dropped.map(pagesIn))} page loads were dropped.`);
  }

  size(): { records: number; bytes: number } {
    const files = this.#folder.list();
    const records = this.#unwritten.length + total(files.map(({ name }) => pagesIn(name)));
    return { records, bytes: total(files.map(({ bytes }) => bytes)) };
  }

  /** Sends everything, oldest first. If `send` throws, the rest stays, unless the collector refused it for good. */
  async drain(send: (pages: PageLoad[]) => Promise<void>): Promise<void> {
    const unwritten = [...this.#unwritten];
    if (unwritten.length > 0) await this.#deliver(unwritten, send);
    this.#unwritten.splice(0, unwritten.length);
    for (;;) {
      const files = this.#folder.list().filter(({ name }) => pagesIn(name) > 0);
      let bytes = 0;
      const batch = files
        .slice(0, visitsPerBatch)
        .filter((file, index) => (bytes += file.bytes) <= bytesPerBatch || index === 0)
        .map(({ name }) => name);
      if (batch.length === 0) return;
      const pages = batch.flatMap((name) => this.#read(name));
      if (pages.length > 0) await this.#deliver(pages, send);
      for (const name of batch) this.#folder.remove(name);
    }
  }

  async #deliver(pages: PageLoad[], send: (pages: PageLoad[]) => Promise<void>): Promise<void> {
    try {
      await send(pages);
    } catch (error) {
      if (!(error instanceof RefusedError)) throw error;
      this.#refused.add(fileNameOf(pages), JSON.stringify(pages));
      this.#warn(
        `The collector refused ${pages.length} page loads: ${error.message}. ` +
          `To send them again, move them from ${this.#refused.dir} to ${this.#folder.dir}.`,
      );
    }
  }

  #read(name: string): PageLoad[] {
    try {
      return JSON.parse(readFileSync(join(this.#folder.dir, name), 'utf8')) as PageLoad[];
    } catch (error) {
      if (error instanceof SyntaxError) this.#warn(`The spool's file ${name} is damaged, and was dropped.`);
      else if (codeOf(error) !== 'ENOENT') throw error;
      return [];
    }
  }
}
