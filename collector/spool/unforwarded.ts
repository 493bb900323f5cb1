// The second backend has a log reader of its own, which is slower than the store's.
import { bytesOf, type SpoolFile } from './files.ts';

/** Decides whether logs that the store has wait for that reader, and counts those that are deleted without waiting. */
export class UnforwardedLogs {
  readonly #limitBytes: number;
  #logs = 0;
  #bytes = 0;

  constructor(limitBytes: number) {
    this.#limitBytes = limitBytes;
  }

  /** Whether these logs leave room to wait. Past half of the limit, waiting would soon cost the store its records. */
  mayWait(closed: readonly SpoolFile[]): boolean {
    return bytesOf(closed) < this.#limitBytes / 2;
  }

  /** Counts a log that was deleted while a reader was behind. Logs of events are never forwarded. */
  add({ path, bytes }: SpoolFile): void {
    if (!/\/edge[^/]*$/.test(path)) return;
    this.#logs++;
    this.#bytes += bytes;
  }

  /** The warning for `status`. It is an upper bound, since the collector does not say which log it is behind in. */
  warnings(): string[] {
    if (this.#logs === 0) return [];
    return [
      `The second backend may lack records from ${this.#logs} log(s), ${(this.#bytes / 1e6).toFixed(1)} MB in all: ` +
        'they were deleted while its reader was behind. The store has them. Raise collector.log_limit to wait longer.',
    ];
  }
}
