// The command line as a commander program.
import { readFileSync } from 'node:fs';
import { Command } from 'commander';
import { quotable } from '../../model/credentials.ts';
import { defaultConfigFile } from '../../model/layout.ts';
import type { RegisterCommand } from '../context.ts';

/** What the top-level help says of each command. `commands/NAME.ts` has its flags and its action. */
const summaries: Readonly<Record<string, string>> = {
  attach: "add the experiment to your own Envoy's config",
  bench: 'measure what ECDSA saves a server, and repeat the published studies',
  certs: 'issue lab certificates, or check real ones',
  compare: 'have real browsers compare the arms, on emulated networks, before any visitor is exposed',
  demo: 'do the whole job on this machine, with no config',
  detach: 'write an Envoy config that serves one arm, without firstflight',
  doctor: 'show what is missing on this machine, and the fix',
  init: 'write a config and lab certificates',
  probe: 'have real browsers walk journeys through each arm, or through any HTTPS site',
  query: 'list the named queries, or run one',
  reload: 'apply a changed config, or a new release, to the running up',
  render: 'write config files for the collector, ClickHouse and deployment',
  report: "write the dashboard's findings as one HTML file",
  rollout: 'move the split between the arms',
  sql: 'run a read-only statement on handshakes, page_loads and the other views',
  status: 'show what runs, and what needs attention',
  up: 'run the edge, collector, store and web app',
  verdict: 'compare the arms, and decide whether to advance, wait or roll back',
};

/** Commander quotes an argument that it refuses, and an address may have a password in it. */
function withoutPasswords(message: string): string {
  const values = process.argv.slice(2).map((argument) => argument.replace(/^--[\w-]+=/, ''));
  return values
    .filter((value) => quotable(value) !== value)
    .reduce((text, value) => text.replaceAll(value, () => quotable(value)), message);
}

function withoutCommands(): Command {
  const manifest = readFileSync(new URL('../../package.json', import.meta.url), 'utf8');
  const { version, description } = JSON.parse(manifest) as { version: string; description: string };
  return new Command('firstflight')
    .description(`${description}.`)
    .version(version)
    .option('--config <file>', `the config file (default: ${defaultConfigFile})`)
    .configureOutput({ outputError: (message, write) => write(withoutPasswords(message)) })
    .configureHelp({ showGlobalOptions: true })
    .addHelpText(
      'after',
      '\nStart with: firstflight demo\nExit codes: 0 fine, 1 a check failed, 2 bad input, 3 no answer yet.',
    )
    .exitOverride();
}

/** A program in which the commands that `isLoaded` leaves out have only their name and summary. */
async function programWith(isLoaded: (name: string) => boolean): Promise<Command> {
  const program = withoutCommands();
  for (const [name, summary] of Object.entries(summaries)) {
    if (isLoaded(name)) {
      const { Cli } = await import('../context.ts');
      const { default: register } = (await import(`./commands/${name}.ts`)) as { default: RegisterCommand };
      register(program, new Cli(program));
    } else {
      program.command(name);
    }
    program.commands.at(-1)!.summary(summary);
  }
  return program;
}

/** Every command with all its flags. */
export const wholeProgram = (): Promise<Command> => programWith(() => true);

/** Loads only the command that `args` run or ask about. */
export function programFor(args: string[]): Promise<Command> {
  const [first, second] = withoutCommands().parseOptions(args).operands;
  return programWith((name) => name === (first === 'help' ? second : first));
}
