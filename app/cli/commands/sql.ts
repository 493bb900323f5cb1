import { existsSync } from 'node:fs';
import { InvalidArgumentError, Option } from 'commander';
import { InputError } from '../../../model/errors.ts';
import { decodeText, limits, readUserText, tooLarge } from '../../../model/text.ts';
import { withParsedTimes } from '../../../model/time.ts';
import type { RegisterCommand } from '../../context.ts';

interface Options {
  file?: string;
  format?: string;
  json?: boolean;
  raw?: boolean;
  param?: Record<string, string>;
}

function addParameter(text: string, parameters: Record<string, string> = {}): Record<string, string> {
  const match = /^(\w+)=(.*)$/s.exec(text);
  if (!match) throw new InvalidArgumentError('It must be NAME=VALUE.');
  return { ...parameters, [match[1]!]: match[2]! };
}

async function standardInput(): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let length = 0;
  for await (const chunk of process.stdin as AsyncIterable<Buffer>) {
    if ((length += chunk.length) > limits.sql)
      throw new InputError(`cannot read the statement: ${tooLarge(limits.sql)}`);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

async function statementFrom(argument: string | undefined, file: string | undefined): Promise<string> {
  if (argument !== undefined && file !== undefined) throw new InputError('give a statement or --file, not both');
  const source = file ?? argument ?? '-';
  if (source === '-') {
    if (process.stdin.isTTY && (file ?? argument) === undefined) return '';
    return decodeText(await standardInput(), 'stdin');
  }
  const isFile = file !== undefined || /^\S+\.sql$/i.test(source) || existsSync(source);
  return isFile ? readUserText(source, 'the SQL file', limits.sql) : source;
}

export default ((program, cli) => {
  program
    .command('sql')
    .description('run a read-only statement on handshakes, page_loads and the other views')
    .argument('[statement]', 'the statement or a .sql file; left out, it is read from stdin')
    .option('--file <file>', 'read the statement from this file')
    .option('--format <format>', 'any ClickHouse format, such as CSVWithNames, JSONEachRow or Parquet')
    .addOption(new Option('--json', 'print an array of objects').conflicts('format'))
    .option('--raw', "in CSV, do not put ' before text that a spreadsheet would run as a formula")
    .option('--param <name=value>', 'a value for {name:Type} in the statement; may be repeated', addParameter)
    .action(async (argument: string | undefined, options: Options) => {
      const sql = await statementFrom(argument, options.file);
      if (sql.trim() === '') {
        throw new InputError('there is no statement', `Try: ${cli.invocation} sql "DESCRIBE handshakes"`);
      }
      const { withStore } = await import('../../../store/open.ts');
      const { printResult } = await import('../print-sql.ts');
      const signal = cli.interrupted();
      await withStore(cli, cli.partialConfig(), 'reader', (store) =>
        printResult(store, sql, withParsedTimes(sql, options.param ?? {}), { ...options, signal }),
      );
      if (!signal.aborted) return;
      cli.progress('Cancelled.');
      process.exitCode = 130;
    });
}) satisfies RegisterCommand;
