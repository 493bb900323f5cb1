import { CommanderError } from 'commander';
import { codeOf, messageOf, UserError } from '../../model/errors.ts';
import { printableLines } from '../../model/text.ts';
import { programFor } from './program.ts';

/** Prints the failure and gives the exit code. */
function report(error: unknown): number {
  if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : 2;
  const say = (text: string): boolean => process.stderr.write(`${printableLines(text)}\n`);
  if (error instanceof UserError) {
    say(`firstflight: ${error.message}${error.hint ? `\n${error.hint}` : ''}`);
    return error.exitCode;
  }
  const isSystemError = error instanceof Error && 'syscall' in error;
  say(`firstflight: ${error instanceof Error && !isSystemError ? error.stack : messageOf(error)}`);
  return 1;
}

// A reader such as `head` may leave before the result ends.
process.stdout.on('error', (error) => process.exit(codeOf(error) === 'EPIPE' ? 0 : report(error)));
// Progress is not worth a crash: the terminal may be gone, or the disk behind it full.
process.stderr.on('error', () => {});

try {
  const program = await programFor(process.argv.slice(2));
  await program.parseAsync();
} catch (error) {
  process.exitCode = report(error);
}
