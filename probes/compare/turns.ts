// Gives each handshake a quiet machine. Closing one tab and opening the next takes a browser fifty times the CPU of a
// handshake, and whatever runs beside a handshake shows in its time.
import type { VisitPace, VisitResult } from '../agent/prober.ts';

type Kind = 'chore' | 'walk';

/** Chores run together, and a walk alone. Each waits for those that asked before it, except that chores go as a batch. */
export class Turns {
  readonly #running: Kind[] = [];
  readonly #waiting: { readonly kind: Kind; start(): void }[] = [];

  /** Resolves with the way to end the turn, which may be called more than once. */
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
    for (const turn of first.kind === 'walk' ? [first] : this.#waiting.filter(({ kind }) => kind === 'chore')) {
      this.#waiting.splice(this.#waiting.indexOf(turn), 1);
      this.#running.push(turn.kind);
      turn.start();
    }
  }
}

/** For a handshake that ends later than its arm's last one did. */
const marginMs = 60;

/** One browser's turns. It gives the machine up after its first handshake, and loads the rest beside any others. */
export class BrowserPace implements VisitPace {
  readonly #turns: Turns;
  readonly #untilQuiet: () => Promise<void>;
  readonly #arms: number;
  /** By arm: how far into its last walk the first handshake ended. */
  readonly #shakenMs = new Map<string | null, number>();
  #beganMs = 0;

  constructor(turns: Turns, untilQuiet: () => Promise<void>, arms: number) {
    this.#turns = turns;
    this.#untilQuiet = untilQuiet;
    this.#arms = arms;
  }

  async chore<T>(work: () => Promise<T>): Promise<T> {
    const end = await this.#turns.take('chore');
    return work().finally(end);
  }

  async walk<T>(work: () => Promise<T>): Promise<T> {
    const end = await this.#turns.take('walk');
    let timer: NodeJS.Timeout | undefined;
    try {
      await this.#untilQuiet();
      this.#beganMs = Date.now();
      // Every arm waits for the slowest. A neighbour would otherwise disturb only that one, and so widen the gap.
      if (this.#shakenMs.size >= this.#arms) timer = setTimeout(end, Math.max(...this.#shakenMs.values()) + marginMs);
      return await work();
    } finally {
      clearTimeout(timer);
      end();
    }
  }

  /** Takes the timing of the walk that has just ended. */
  learn({ arm, pages: [first] }: Pick<VisitResult, 'arm' | 'pages'>): void {
    if (!first?.connect_us || !first.tls_us) return;
    const shakenMs = Math.max(0, first.time_ms - this.#beganMs) + (first.connect_us + first.tls_us) / 1000;
    this.#shakenMs.set(arm, shakenMs);
  }
}
