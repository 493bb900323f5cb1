import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { codeOf } from '../../model/errors.ts';
import { BoundedFolder } from './bounded-folder.ts';
import type { PageLoad } from './page-load.ts';

const visitsPerBatch = 200;
const pagesIn = (name: string): number => Number(/\.(\d+)\.json$/.exec(name)?.[1] ?? 0);
const total = (numbers: readonly number[]): number => numbers.reduce((sum, number) => sum + number, 0);

/**
 * Results on their way to the collector, one file for each visit. A file goes only once the collector has taken it,
 * so a crash may send it again, and the store shows it once.
 */
export class Spool {
  readonly #folder: BoundedFolder;
  readonly #warn: (message: string) => void;

  constructor(dir: string, limitBytes: number, warn: (message: string) => void) {
    this.#folder = new BoundedFolder(dir, limitBytes);
    this.#warn = warn;
  }

  add(pages: readonly PageLoad[]): void {
    const dropped = this.#folder.add(`${pages[0]?.visit_id}.${pages.length}.json`, JSON.stringify(pages));
    if (dropped.length > 0) this.#warn(`The spool is full: ${total(dropped.map(pagesIn))} page loads were dropped.`);
  }

  size(): { records: number; bytes: number } {
    const files = this.#folder.list();
    return { records: total(files.map(({ name }) => pagesIn(name))), bytes: total(files.map(({ bytes }) => bytes)) };
  }

  /** Sends everything, oldest first. If `send` throws, the rest stays. */
  async drain(send: (pages: PageLoad[]) => Promise<void>): Promise<void> {
    for (;;) {
      const names = this.#folder.list().map(({ name }) => name);
      const batch = names.filter((name) => pagesIn(name) > 0).slice(0, visitsPerBatch);
      if (batch.length === 0) return;
      const pages = batch.flatMap((name) => this.#read(name));
      if (pages.length > 0) await send(pages);
      for (const name of batch) this.#folder.remove(name);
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
