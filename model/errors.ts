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
