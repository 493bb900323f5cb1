// Which cells may make their visits at the same time. A browser that waits on a slow link needs no CPU, and one that
// works would slow another's handshake.

/** A cell mostly waits if it works for less than this share of its time. */
const mostlyWaiting = 0.5;
/** The most that the cells which run together may work, for each core. The edge and the links need the rest. */
const workPerCore = 0.65;

/** Whether a cell that works for this share of its time may start beside those that run. */
export function fitsBeside(running: readonly number[], share: number, cores: number): boolean {
  const all = [...running, share];
  const working = all.filter((each) => each >= mostlyWaiting);
  return running.length === 0 || (working.length <= 1 && all.reduce((a, b) => a + b) <= workPerCore * cores);
}

/**
 * Lets work start as soon as it fits, in the order in which it asked. It overtakes only where it leaves room for the
 * first in line. With no cores, one runs at a time.
 */
export class Turns {
  readonly #cores: number;
  readonly #running: number[] = [];
  readonly #waiting: { readonly share: number; start(): void }[] = [];

  constructor(cores: number) {
    this.#cores = cores;
  }

  async take<T>(share: number, work: () => Promise<T>): Promise<T> {
    await new Promise<void>((start) => {
      this.#waiting.push({ share, start });
      this.#admit();
    });
    try {
      return await work();
    } finally {
      this.#running.splice(this.#running.indexOf(share), 1);
      this.#admit();
    }
  }

  #admit(): void {
    for (const turn of [...this.#waiting]) {
      const first = this.#waiting[0]!;
      const lasting = [...this.#running.filter((share) => share < mostlyWaiting), turn.share];
      const leavesRoom = turn === first || fitsBeside(lasting, first.share, this.#cores);
      if (!leavesRoom || !fitsBeside(this.#running, turn.share, this.#cores)) continue;
      this.#waiting.splice(this.#waiting.indexOf(turn), 1);
      this.#running.push(turn.share);
      turn.start();
    }
  }
}
