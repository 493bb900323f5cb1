import { messageOf } from '../../model/errors.ts';
import type { RecordedStep } from '../../model/visit.ts';
import type { RunStep } from '../journeys/visit.ts';
import { nowMs } from './requests.ts';

interface Started {
  readonly verb: string;
  subject: string;
  readonly time_ms: number;
  /** As an error names it, such as `step 3 (click)`. */
  readonly label: string;
  endMs?: number;
  failure?: unknown;
}

export interface StepHooks {
  /** These two run after a step, and do not count towards its time. */
  afterSuccess(): Promise<void>;
  afterFailure(error: unknown): Promise<void>;
}

/** The most steps that are recorded, since a module may loop. Later ones still run, unrecorded. */
const mostSteps = 500;

/** Notes when each step of a visit began and ended. */
export class StepLog {
  readonly #steps: Started[] = [];
  #blamed: Started | undefined;

  /** Runs the steps of one list, and numbers them from 1. `title` is what an error calls each. */
  runner(title: string, signal: AbortSignal, hooks: StepHooks): RunStep {
    let [number, isInStep] = [0, false];
    return async (verb, subject, work) => {
      signal.throwIfAborted();
      if (isInStep || this.#steps.length >= mostSteps) return (await work()) !== false;
      const step: Started = { verb, subject, time_ms: nowMs(), label: `${title} ${++number} (${verb})` };
      this.#steps.push(step);
      isInStep = true;
      const outcome = await work().then(
        (result) => ({ wasDone: result !== false }),
        (error: unknown) => ({ error }),
      );
      // A step that the deadline cut off has been given its end and its error already.
      signal.throwIfAborted();
      [step.endMs, isInStep] = [nowMs(), false];
      if ('error' in outcome) {
        await hooks.afterFailure((step.failure = outcome.error));
        throw outcome.error;
      }
      if (!outcome.wasDone) step.subject = `${subject} (skipped)`.trim();
      await hooks.afterSuccess();
      return outcome.wasDone;
    };
  }

  /** Assigns to the last step a failure that it caused, but that showed only after it had ended. */
  failLast(failure: unknown): void {
    this.#steps.at(-1)!.failure ??= failure;
  }

  /** The label of the step that `failure` came from or cut short. A module's own error belongs to none. */
  blame(failure: unknown): string | undefined {
    const step = this.#steps.find((each) => each.failure === failure || each.endMs === undefined);
    if (step) Object.assign(step, { failure, endMs: step.endMs ?? nowMs() });
    this.#blamed ??= step;
    return step?.label;
  }

  /** The steps as they are stored. Errors that a module caught are left out, so the first error is the visit's. */
  steps(): RecordedStep[] {
    const first = this.#blamed ? this.#steps.indexOf(this.#blamed) : Infinity;
    return this.#steps.map(({ verb, subject, time_ms, endMs = nowMs(), failure }, index) => ({
      verb,
      subject,
      time_ms,
      duration_us: Math.max(0, Math.round((endMs - time_ms) * 1000)),
      error: failure === undefined || index < first ? null : messageOf(failure),
    }));
  }
}
