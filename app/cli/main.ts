import { readdirSync, readFileSync } from 'node:fs';
import { Command, CommanderError } from 'commander';
import { packagePath } from '../../infra/files.ts';
import { codeOf, messageOf, UserError } from '../../model/errors.ts';
import { printable } from '../../model/text.ts';
import { Cli, defaultConfigFile, type RegisterCommand } from './context.ts';

const { version, description } = JSON.parse(readFileSync(packagePath('package.json'), 'utf8')) as {
  version: string;
  description: string;
};

const program = new Command('firstflight')
  .description(`${description}.`)
  .version(version)
  .option('--config <file>', `the config file (default: ${defaultConfigFile})`)
  .configureHelp({ showGlobalOptions: true })
  .addHelpText(
    'after',
    '\nStart with: firstflight demo\nExit codes: 0 fine, 1 a check failed, 2 bad input, 3 no answer yet.',
  )
  .exitOverride();
const cli = new Cli(program);

/** Each file in `commands/` registers the command of its name. A run loads only the one that it needs. */
async function registerCommands(args: readonly string[]): Promise<void> {
  const folder = new URL('commands/', import.meta.url);
  const files = readdirSync(folder).filter((file) => file.endsWith('.ts'));
  const asked = `${args.find((arg, index) => !arg.startsWith('-') && args[index - 1] !== '--config')}.ts`;
  for (const file of files.includes(asked) ? [asked] : files.sort()) {
    const module = (await import(new URL(file, folder).href)) as { default: RegisterCommand };
    module.default(program, cli);
  }
}

/** Prints the failure and gives the exit code. */
function report(error: unknown): number {
  if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : 2;
  const lines = (text: string): string => text.split('\n').map(printable).join('\n');
  if (error instanceof UserError) {
    cli.progress(lines(`firstflight: ${error.message}${error.hint ? `\n${error.hint}` : ''}`));
    return error.exitCode;
  }
  const isSystemError = error instanceof Error && 'syscall' in error;
  cli.progress(lines(`firstflight: ${error instanceof Error && !isSystemError ? error.stack : messageOf(error)}`));
  return 1;
}

// A reader such as `head` may leave before the result ends.
process.stdout.on('error', (error) => process.exit(codeOf(error) === 'EPIPE' ? 0 : report(error)));
// Progress is not worth a crash: the terminal may be gone, or the disk behind it full.
process.stderr.on('error', () => {});

try {
  await registerCommands(process.argv.slice(2));
  await program.parseAsync();
} catch (error) {
  process.exitCode = report(error);
}
