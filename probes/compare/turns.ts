// Gives each handshake a quiet machine. Closing one tab and opening the next takes a browser fifty times the CPU of a
// handshake, and whatever runs beside a handshake shows in its time.
import type { VisitPace, VisitResult } from '../agent/prober.ts';

type Kind = 'tabChange' | 'walk';

/**
 * A lock on the machine. Tab changes share it, and a walk has it alone. It is granted in order, except that all waiting
 * tab changes go together.
 */
export class Turns {
  readonly #running: Kind[] = [];
  readonly #waiting: { readonly kind: Kind; start(): void }[] = [];

  /** Waits for the lock. Gives the function that releases it, which may be called more than once. */
  async take(kind: Kind): Promise<() => void> {
    await new Promise<void>((start) => {
      this.#waiting.push({ kind, start });
      this.#admit();
    });
    let hasEnded = false;
    return () => {
      if (!hasEnded) this.#running.pop();
      hasEnded = true;
      this.#admit();
    };
  }

  #admit(): void {
    const first = this.#waiting[0];
    if (!first || this.#running.some((kind) => kind === 'walk' || first.kind === 'walk')) return;
    for (const turn of first.kind === 'walk' ? [first] : this.#waiting.filter(({ kind }) => kind === 'tabChange')) {
      this.#waiting.splice(this.#waiting.indexOf(turn), 1);
      this.#running.push(turn.kind);
      turn.start();
    }
  }
}

/** How much later than its arm's last one a handshake may end, and still have the machine to itself. */
const marginMs = 60;

/**
 * Schedules one browser's visits. A walk releases the lock after its first handshake, and loads the rest beside others.
 */
export class BrowserPace implements VisitPace {
  readonly #turns: Turns;
  readonly #untilQuiet: () => Promise<void>;
  readonly #arms: number;
  /** By arm: how far into its last walk the first handshake ended. */
  readonly #handshakeEndMs = new Map<string | null, number>();
  #beganMs = 0;

  constructor(turns: Turns, untilQuiet: () => Promise<void>, arms: number) {
    this.#turns = turns;
    this.#untilQuiet = untilQuiet;
    this.#arms = arms;
  }

  async tabChange<T>(work: () => Promise<T>): Promise<T> {
    const end = await this.#turns.take('tabChange');
    return work().finally(end);
  }

  async walk<T>(work: () => Promise<T>): Promise<T> {
    const end = await this.#turns.take('walk');
    let timer: NodeJS.Timeout | undefined;
    try {
      await this.#untilQuiet();
      this.#beganMs = Date.now();
      // Every arm holds the lock as long as the slowest needs. Otherwise other browsers would disturb only that arm,
      // and widen the gap.
      if (this.#handshakeEndMs.size >= this.#arms)
        timer = setTimeout(end, Math.max(...this.#handshakeEndMs.values()) + marginMs);
      return await work();
    } finally {
      clearTimeout(timer);
      end();
    }
  }

  /** Notes when the first handshake ended in the walk that has just finished. */
  learn({ arm, pages: [first] }: Pick<VisitResult, 'arm' | 'pages'>): void {
    if (!first?.connect_us || !first.tls_us) return;
    const handshakeEndMs = Math.max(0, first.time_ms - this.#beganMs) + (first.connect_us + first.tls_us) / 1000;
    this.#handshakeEndMs.set(arm, handshakeEndMs);
  }
}
