// Gives each handshake a quiet machine. Closing one tab and opening the next takes a browser fifty times the CPU of a
// handshake, and whatever runs beside a handshake shows in its time.
import type { Pace, VisitResult } from '../agent/prober.ts';

/** A slow walk ends its turn early, and goes on beside whatever follows. */
type Kind = 'chore' | 'walk' | 'slow walk';

/**
 * Chores run together, and a walk alone. The walks that waited for one batch of chores all go before the next, the slow
 * ones last, so that what follows those is chores and not a handshake.
 */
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
    const chores = this.#waiting.filter(({ kind }) => kind === 'chore');
    const walks = this.#waiting.slice(0, chores[0] && this.#waiting.indexOf(chores[0]));
    if (this.#running.some((kind) => kind !== 'chore')) return;
    const walk = walks.find(({ kind }) => kind === 'walk') ?? walks[0];
    for (const turn of walk && this.#running.length === 0 ? [walk] : chores) {
      this.#waiting.splice(this.#waiting.indexOf(turn), 1);
      this.#running.push(turn.kind);
      turn.start();
    }
  }
}

/** With a longer round trip, a page spends most of its time waiting. */
const slowRoundTripUs = 150_000;
/** For a handshake that ends later than the one before did. */
const marginMs = 60;

/** One cell's turns. On a slow link it gives the machine up after its first handshake, and loads the rest beside others. */
export class CellPace implements Pace {
  readonly #turns: Turns;
  readonly #untilQuiet: () => Promise<void>;
  readonly #isSerial: boolean;
  #beganMs = 0;
  /** How long a walk keeps the machine. Undefined: to its end. */
  #keepMs: number | undefined;

  constructor(turns: Turns, untilQuiet: () => Promise<void>, isSerial: boolean) {
    this.#turns = turns;
    this.#untilQuiet = untilQuiet;
    this.#isSerial = isSerial;
  }

  async chore<T>(work: () => Promise<T>): Promise<T> {
    const end = await this.#turns.take('chore');
    return work().finally(end);
  }

  async walk<T>(work: () => Promise<T>): Promise<T> {
    const end = await this.#turns.take(this.#keepMs === undefined ? 'walk' : 'slow walk');
    let timer: NodeJS.Timeout | undefined;
    try {
      await this.#untilQuiet();
      this.#beganMs = Date.now();
      if (this.#keepMs !== undefined) timer = setTimeout(end, this.#keepMs);
      return await work();
    } finally {
      clearTimeout(timer);
      end();
    }
  }

  /** Takes the next walk's timing from the one that has just ended. */
  learn({ pages: [first] }: Pick<VisitResult, 'pages'>): void {
    if (this.#isSerial || !first?.connect_us || !first.tls_us) return;
    const shakenMs = Math.max(0, first.time_ms - this.#beganMs) + (first.connect_us + first.tls_us) / 1000;
    this.#keepMs = first.connect_us >= slowRoundTripUs ? shakenMs + marginMs : undefined;
  }
}
