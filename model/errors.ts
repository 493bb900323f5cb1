/** A failure that the user can act on. The command line prints its message and hint, and no stack trace. */
export abstract class UserError extends Error {
  abstract readonly exitCode: 1 | 2 | 3;
  /** The next step, where one is known. */
  readonly hint: string | undefined;

  constructor(message: string, hint?: string) {
    super(message);
    this.hint = hint;
  }
}

/** A check failed, or a part did not work. */
export class CheckError extends UserError {
  readonly exitCode = 1;
}

/** An argument, a setting or a file is wrong. */
export class InputError extends UserError {
  readonly exitCode = 2;
}

/** The data does not support an answer yet. */
export class NoAnswerError extends UserError {
  readonly exitCode = 3;
}

export function messageOf(error: unknown): string {
  // A refused connection to a name with several addresses has no message of its own.
  if (error instanceof AggregateError && error.message === '') return error.errors.map(messageOf).join('; ');
  return error instanceof Error ? error.message : String(error);
}

/** The `code` of a system error, such as ENOENT. */
export function codeOf(error: unknown): string | undefined {
  return error instanceof Error && 'code' in error && typeof error.code === 'string' ? error.code : undefined;
}

const longestCause = 600;

/** The cause and the next step, on one line. A child's output may be part of the cause, so a long one is cut. */
export function describeFailure(error: unknown): string {
  const cause = messageOf(error).trim().replace(/\s+/g, ' ');
  const shown = cause.length > longestCause ? `${cause.slice(0, longestCause)}…` : cause;
  return error instanceof UserError && error.hint ? `${shown.replace(/\.$/, '')}. ${error.hint}` : shown;
}
