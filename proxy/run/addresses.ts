// Samples the visitors' addresses, so that `status` can warn of a load balancer that hides them.
import { closeSync, constants, existsSync, fstatSync, openSync, readdirSync, readSync } from 'node:fs';
import { join } from 'node:path';
import { codeOf } from '../../model/errors.ts';
import { addressWindow, describeFewAddresses } from '../../model/few-addresses.ts';

/** The most that one sample reads from the log's end, so that a busy edge costs no more. */
const sampleBytes = 128 << 10;

export class AddressWatch {
  readonly #dir: string;
  #recent: string[] = [];
  /** How far each of the files that are being written has been read, by its name. */
  #read = new Map<string, { inode: number; offset: number }>();

  /** `dir` is where the module writes its records. */
  constructor(dir: string) {
    this.#dir = dir;
  }

  /** Reads the newest lines of each Envoy's log. */
  sample(): void {
    const names = existsSync(this.#dir) ? readdirSync(this.#dir).filter((name) => /^edge-p\w+\.jsonl$/.test(name)) : [];
    this.#read = new Map([...this.#read].filter(([name]) => names.includes(name)));
    for (const name of names) this.#sample(name);
  }

  #sample(name: string): void {
    let descriptor: number;
    try {
      descriptor = openSync(join(this.#dir, name), constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK);
    } catch (error) {
      if (codeOf(error) === 'ENOENT') return;
      throw error;
    }
    try {
      const { ino, size } = fstatSync(descriptor);
      const before = this.#read.get(name);
      const start = Math.max(ino === before?.inode ? Math.min(before.offset, size) : 0, size - sampleBytes);
      const buffer = Buffer.alloc(size - start);
      readSync(descriptor, buffer, 0, buffer.length, start);
      this.#read.set(name, { inode: ino, offset: size });
      // Health checks send no ClientHello, and rightly come from a few addresses.
      const lines = buffer.toString().split('\n');
      const visitors = lines.filter((line) => line.includes('"source":"visitor"') && line.includes('"ja4":"'));
      const addresses = visitors.flatMap((line) => /"address":"([^"]+)"/.exec(line)?.[1] ?? []);
      this.#recent = [...this.#recent, ...addresses].slice(-addressWindow);
    } finally {
      closeSync(descriptor);
    }
  }

  warning(): string | undefined {
    const byAddress = Map.groupBy(this.#recent, (address) => address);
    return describeFewAddresses([...byAddress.values()].map(({ length }) => length));
  }
}
