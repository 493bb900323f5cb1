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

/** Lets work start in the order in which it asked, each as soon as it fits. With no cores, one runs at a time. */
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
    while (this.#waiting[0] && fitsBeside(this.#running, this.#waiting[0].share, this.#cores)) {
      const { share, start } = this.#waiting.shift()!;
      this.#running.push(share);
      start();
    }
  }
}
