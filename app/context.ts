import { existsSync } from 'node:fs';
import { type Command, InvalidArgumentError } from 'commander';
import { Toolbox } from '../infra/tools/toolbox.ts';
import { type Config, loadConfig, parsePartialConfig, type PartialConfig } from '../model/config/index.ts';
import { InputError } from '../model/errors.ts';
import { defaultConfigFile } from '../model/layout.ts';
import type { Environment } from '../model/secret.ts';
import { printableJson } from '../model/text.ts';
import { readYamlText } from '../model/yaml-document.ts';
import { shellWord } from '../infra/shell.ts';

/** What a file in `commands/` exports by default. It loads heavy modules inside its action, to keep its help quick. */
export type RegisterCommand = (program: Command, cli: Cli) => void;

/** What a command needs from outside: the config, the environment, the tools and the terminal. */
export class Cli {
  readonly env: Environment = process.env;
  readonly toolbox = new Toolbox(this.env, (message) => this.progress(message));
  readonly #program: Command;
  #interrupted: AbortSignal | undefined;

  constructor(program: Command) {
    this.#program = program;
  }

  get configFile(): string {
    return this.#program.opts<{ config?: string }>().config ?? defaultConfigFile;
  }

  /** How the user calls firstflight, for the commands that we suggest. */
  get invocation(): string {
    return existsSync('firstflight') && existsSync('infra/launcher') ? './firstflight' : 'firstflight';
  }

  /** A command line to paste, which names the config where that is not the default one. */
  suggest(command: string, configFile = this.configFile): string {
    const config = configFile === defaultConfigFile ? '' : ` --config ${shellWord(configFile)}`;
    return `${this.invocation}${config} ${command}`;
  }

  config(): Config {
    if (this.#hasNoConfig()) {
      throw new InputError(
        `there is no ${defaultConfigFile} here`,
        `Run ${this.invocation} init, or pass --config FILE.`,
      );
    }
    return loadConfig(this.configFile);
  }

  /** For commands that also work without an edge, or with no config file at all. */
  partialConfig(): PartialConfig {
    return parsePartialConfig(this.#hasNoConfig() ? '' : readYamlText(this.configFile, 'the config'), this.configFile);
  }

  #hasNoConfig(): boolean {
    return this.#program.getOptionValue('config') === undefined && !existsSync(defaultConfigFile);
  }

  /** A line of the result, on stdout. */
  print(text = ''): void {
    process.stdout.write(`${text}\n`);
  }

  /** The result as JSON if the user asked for that, else as `text()`. */
  result(options: { json?: boolean }, value: unknown, text: () => string): void {
    this.print(options.json ? printableJson(value, 2) : text());
  }

  progress(message: string): void {
    process.stderr.write(`${message}\n`);
  }

  /** Aborts on Ctrl-C, SIGTERM or SIGHUP. Once a command asks for it, only a second Ctrl-C ends the process at once. */
  interrupted(): AbortSignal {
    if (this.#interrupted) return this.#interrupted;
    const controller = new AbortController();
    for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP'] as const) {
      process.on(signal, () =>
        signal === 'SIGINT' && controller.signal.aborted ? process.exit(130) : controller.abort(),
      );
    }
    return (this.#interrupted = controller.signal);
  }
}

/** An option's parser from a function that gives undefined for bad text; `expected` completes "It must be …". */
export function parsedAs<T>(expected: string, parse: (text: string) => T | undefined): (text: string) => T {
  return (text) => {
    const value = parse(text);
    if (value === undefined) throw new InvalidArgumentError(`It must be ${expected}.`);
    return value;
  };
}

export const positiveInteger = parsedAs('a whole number, 1 or more', (text) =>
  /^[1-9]\d{0,14}$/.test(text) ? Number(text) : undefined,
);
