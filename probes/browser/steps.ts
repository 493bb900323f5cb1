import { messageOf } from '../../model/errors.ts';
import type { RecordedStep } from '../../model/visit.ts';
import type { RunStep } from '../journeys/visit.ts';
import { nowMs } from './requests.ts';

type Started = Pick<RecordedStep, 'verb' | 'subject' | 'time_ms'> & { endMs?: number; failure?: unknown };

/** A module may loop. Its later steps run, and count as part of the last one. */
const mostSteps = 500;

/** Notes when each step of a visit began and ended. */
export class StepLog {
  readonly #steps: Started[] = [];
  readonly #afterEach: () => Promise<void>;
  #isInStep = false;

  /** `afterEach` runs between steps, and is part of none. */
  constructor(afterEach: () => Promise<void>) {
    this.#afterEach = afterEach;
  }

  readonly run: RunStep = async (verb, subject, work) => {
    if (this.#isInStep || this.#steps.length >= mostSteps) return work();
    const step: Started = { verb, subject, time_ms: nowMs() };
    this.#steps.push(step);
    this.#isInStep = true;
    try {
      await work();
    } catch (error) {
      step.failure = error;
      throw error;
    } finally {
      step.endMs = nowMs();
      this.#isInStep = false;
    }
    await this.#afterEach();
  };

  /** The number of the step that `failure` came from or cut short, from 1. A module's own error belongs to none. */
  blame(failure: unknown): number | undefined {
    const last = this.#steps.at(-1);
    if (!last || (last.endMs !== undefined && last.failure !== failure)) return undefined;
    last.failure = failure;
    return this.#steps.length;
  }

  steps(): RecordedStep[] {
    return this.#steps.map(({ verb, subject, time_ms, endMs = nowMs(), failure }) => ({
      verb,
      subject,
      time_ms,
      duration_us: Math.max(0, Math.round((endMs - time_ms) * 1000)),
      error: failure === undefined ? null : messageOf(failure),
    }));
  }
}
