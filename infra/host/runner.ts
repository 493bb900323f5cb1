// Keeps one part running, with the config that it should have.
import { isDeepStrictEqual } from 'node:util';
import { describeFailure } from '../../model/errors.ts';
import type { Part, PartContext, RunningPart } from './part.ts';

const firstRetryMs = 1000;
const longestRetryMs = 15_000;

type State =
  | { readonly kind: 'waiting' }
  /** `running` is undefined if the config has no use for the part. */
  | { readonly kind: 'started'; readonly running: RunningPart | undefined; readonly context: PartContext }
  | { readonly kind: 'broken'; readonly error: unknown };

export class PartRunner {
  readonly part: Part;
  readonly #prepare: (context: PartContext) => Promise<void>;
  #state: State = { kind: 'waiting' };
  #wanted: PartContext;
  #attempt: Promise<void> | undefined;
  #retryMs = firstRetryMs;
  #retry: NodeJS.Timeout | undefined;
  readonly #stopping = new AbortController();

  /** `prepare` runs before each start, and its failure is the part's. */
  constructor(part: Part, context: PartContext, prepare: (context: PartContext) => Promise<void>) {
    this.part = part;
    this.#wanted = context;
    this.#prepare = prepare;
  }

  get running(): RunningPart | undefined {
    return this.#state.kind === 'started' ? this.#state.running : undefined;
  }

  get isStarted(): boolean {
    return this.#state.kind === 'started';
  }

  /** Why the part does not run, and how to mend that. */
  get problem(): string | undefined {
    if (this.#state.kind !== 'broken') return undefined;
    return `${this.part.name} is not running, and is tried again: ${describeFailure(this.#state.error)}`;
  }

  /** Starts the part. If that fails it rejects, and retries in the background until `release`. */
  start(): Promise<void> {
    clearTimeout(this.#retry);
    return (this.#attempt ??= this.#settle().finally(() => (this.#attempt = undefined)));
  }

  /**
   * Restarts the part if what it uses of the config has changed, and rejects if that fails. A part that was already
   * broken does not fail the reload: it is retried with the new config in the background.
   */
  async moveTo(context: PartContext): Promise<void> {
    this.#wanted = context;
    if (this.isStarted) await this.start();
    else if (this.#state.kind === 'broken') this.start().catch(() => {});
  }

  /** Stops retrying, and returns the running part for the caller to stop. */
  async release(): Promise<RunningPart | undefined> {
    this.#stopping.abort();
    clearTimeout(this.#retry);
    await this.#attempt?.catch(() => {});
    const { running } = this;
    this.#state = { kind: 'waiting' };
    return running;
  }

  #isCurrent(): boolean {
    const state = this.#state;
    if (state.kind !== 'started') return false;
    if (state.context === this.#wanted || state.running?.prepareReload) return true;
    const uses = this.part.uses ?? ((config) => config);
    return state.running !== undefined && isDeepStrictEqual(uses(state.context.config), uses(this.#wanted.config));
  }

  async #settle(): Promise<void> {
    while (!this.#stopping.signal.aborted && !this.#isCurrent()) {
      const [context, before] = [this.#wanted, this.#state];
      try {
        if (before.kind === 'started') {
          this.#state = { kind: 'waiting' };
          await before.running?.stop();
        }
        await this.#prepare(context);
        this.#state = { kind: 'started', running: await this.part.start(context, this.#stopping.signal), context };
        this.#retryMs = firstRetryMs;
        if (before.kind === 'broken') context.progress(`${this.part.name} has started`);
      } catch (error) {
        this.#state = { kind: 'broken', error };
        if (!this.#stopping.signal.aborted)
          this.#retry = setTimeout(() => void this.start().catch(() => {}), this.#retryMs);
        this.#retryMs = Math.min(this.#retryMs * 2, longestRetryMs);
        throw error;
      }
    }
  }
}
