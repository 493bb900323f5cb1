// Notices a load balancer that hides the visitors' addresses. The split is by address, so it then means nothing.
import { closeSync, fstatSync, openSync, readSync } from 'node:fs';
import { codeOf } from '../../model/errors.ts';

const windowSize = 2000;
const leastConnections = 500;
const fewAddresses = 8;
const nearlyAll = 0.9;
/** The most that one look reads from the log's end, so that a busy edge costs no more. */
const sampleBytes = 128 << 10;

export class AddressWatch {
  readonly #file: string;
  #recent: string[] = [];
  #read = { inode: 0, offset: 0 };

  constructor(file: string) {
    this.#file = file;
  }

  /** Takes in the log's newest lines. */
  sample(): void {
    let descriptor: number;
    try {
      descriptor = openSync(this.#file, 'r');
    } catch (error) {
      if (codeOf(error) === 'ENOENT') return;
      throw error;
    }
    try {
      const { ino, size } = fstatSync(descriptor);
      const start = Math.max(ino === this.#read.inode ? Math.min(this.#read.offset, size) : 0, size - sampleBytes);
      const buffer = Buffer.alloc(size - start);
      readSync(descriptor, buffer, 0, buffer.length, start);
      this.#read = { inode: ino, offset: size };
      // Health checks send no ClientHello, and rightly come from a few addresses.
      const lines = buffer.toString().split('\n');
      const visitors = lines.filter((line) => line.includes('"source":"visitor"') && line.includes('"ja4":"'));
      const addresses = visitors.flatMap((line) => /"address":"([^"]+)"/.exec(line)?.[1] ?? []);
      this.#recent = [...this.#recent, ...addresses].slice(-windowSize);
    } finally {
      closeSync(descriptor);
    }
  }

  warning(): string | undefined {
    const total = this.#recent.length;
    if (total < leastConnections) return undefined;
    const counts = new Map<string, number>();
    for (const address of this.#recent) counts.set(address, (counts.get(address) ?? 0) + 1);
    const busiest = [...counts.values()].sort((a, b) => b - a).slice(0, fewAddresses);
    const share = busiest.reduce((sum, count) => sum + count, 0) / total;
    if (share < nearlyAll) return undefined;
    const few = busiest.length === 1 ? 'one address' : `${busiest.length} addresses`;
    return (
      `${Math.floor(share * 100)}% of recent visitors came from ${few}. If that is a load balancer, the split is of ` +
      'its addresses and not of your visitors: have it send the PROXY protocol, and set edge.proxy_protocol.'
    );
  }
}
