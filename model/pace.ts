// `pace` in the verdict's JSON: what `rollout auto` does next, and when. Clients are those of all arms together.
import type { PaceName } from './config/rollout.ts';

export interface StageForecast {
  readonly percent: number;
  /** The further clients that the stage needs, for evidence or for its minimum. Null if that cannot be told. */
  readonly clients: number | null;
  /** The time that those take to come, or the stage's minimum time if that is longer. */
  readonly ms: number | null;
}

/** The stages that are left, the current one included, if the arm turns out to be like control. */
export interface RampForecast {
  readonly ms: number | null;
  readonly stages: readonly StageForecast[];
}

export interface Pace {
  readonly rule: PaceName;
  /** Null in the last stage. */
  readonly next_percent: number | null;
  /** The next stage may be taken now. Under `risk` that can be so while the decision is still `wait`. */
  readonly ready: boolean;
  /** What the stage lacks. */
  readonly reasons: readonly string[];
  /** Until the next stage, or the end of the last. Null if that cannot be told, or if waiting will not help. */
  readonly more_clients_needed: number | null;
  readonly wait_ms: number | null;
  /** The rate of clients that are new to the stage. Null until there have been a few. */
  readonly clients_per_day: number | null;
  readonly forecast: Readonly<Record<PaceName, RampForecast>>;
}
