import type { Config } from '../../../model/config/index.ts';
import type { Environment } from '../../../model/secret.ts';
import type { Store } from '../../../model/store.ts';

/** A reason not to give an arm more clients. */
export interface RaiseObjection {
  /** For a stage's `forced`: the kind, and what it is about. */
  readonly id: string;
  /** The cause and the next step. It may hold text from clients. */
  readonly reason: string;
  readonly forceable: boolean;
}

export interface RaiseContext {
  readonly config: Config;
  readonly env: Environment;
  /** Undefined while it is known to be away. The reader's login is enough. */
  readonly store: Store | undefined;
  /** Shakes hands with the arm and with control. Says so if they are configured to differ, and do not. */
  readonly lackOfDifference?: ((arm: string) => Promise<string | undefined>) | undefined;
  say(message: string): void;
}

/** How long a raise waits for the store's evidence before it goes on without it. */
export const evidenceDeadlineMs = 20_000;
