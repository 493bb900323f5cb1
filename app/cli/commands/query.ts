import { Option } from 'commander';
import { parseDuration } from '../../../model/config/fields.ts';
import { InputError } from '../../../model/errors.ts';
import { type NamedQuery, namedQueries, namedQuery, withValues } from '../../../queries/named.ts';
import { parametersOf } from '../../../queries/scope.ts';
import { filterNames, type Filters, scopeOf } from '../../../queries/scope-options.ts';
import { type Cli, parsedAs, type RegisterCommand } from '../../context.ts';
import { formatTable } from '../../../infra/table.ts';

interface Options extends Filters {
  clientFamily?: string;
  step?: number;
  format?: string;
  json?: boolean;
  raw?: boolean;
  showSql?: boolean;
}

const step = parsedAs('a whole number of seconds with its unit, such as 10s, 1h or 1d', (text) => {
  const ms = parseDuration(text);
  return ms && ms % 1000 === 0 && ms < 2 ** 31 * 1000 ? ms : undefined;
});

function list(cli: Cli, options: Options): void {
  const queries = namedQueries().map(({ name, title, parameters }) => ({ name, title, parameters }));
  cli.result(options, queries, () =>
    formatTable(
      ['query', 'answers'],
      queries.map(({ name, title }) => [name, title]),
    ),
  );
}

/** Refuses a filter that the query does not take. Ignoring it would give a plausible wrong number. */
function refuseUnused(query: NamedQuery, filters: Filters, options: Options): void {
  const flag = (name: string): string => `--${name.replace('step_s', 'step').replaceAll('_', '-')}`;
  const given = [...filterNames.filter((name) => filters[name] !== undefined), ...(options.step ? ['step_s'] : [])];
  const unused = given.find((name) => !query.parameters.includes(name));
  if (!unused) return;
  throw new InputError(
    `${query.name} does not take ${flag(unused)}`,
    `It takes ${query.parameters.map(flag).join(', ')}.`,
  );
}

async function run(cli: Cli, query: NamedQuery, options: Options): Promise<void> {
  const filters = { ...options, client_family: options.clientFamily };
  refuseUnused(query, filters, options);
  const config = cli.config();
  const stepMs = options.step ?? (query.name === 'over-time' ? 3_600_000 : 86_400_000);
  const scope = { ...scopeOf(config, filters), stepMs };
  if (options.showSql) return cli.print(withValues(query.sql, parametersOf(scope)));

  const { withStore } = await import('../../../store/open.ts');
  const { formatRows, notesFor, runNamed, selecting } = await import('../../../queries/run.ts');
  const { comparisons } = await import('../../../queries/comparison/intervals.ts');
  const { printResult } = await import('../print-sql.ts');
  const signal = cli.interrupted();
  await withStore(cli, config, 'admin', async (store) => {
    const isPlainSql = options.format !== undefined && !comparisons[query.name];
    const rows = isPlainSql ? [] : await runNamed(store, config, query, scope, signal);
    const notes = await notesFor(store, query, scope, signal);
    // With a table, the notes go to stdout below it, so that they are copied with it.
    const isTable = options.format === undefined && !options.json && rows.length > 0;
    if (!isTable) for (const note of notes) cli.progress(note);
    if (options.format !== undefined) {
      const [sql, parameters] = rows.length > 0 ? [selecting(rows), {}] : [query.sql, parametersOf(scope)];
      return printResult(store, sql, parameters, { ...options, signal });
    }
    if (rows.length > 0 || options.json)
      cli.result(options, rows, () => [formatRows(query, rows), ...notes].join('\n'));
    if (rows.length > 0) return;
    const used = query.parameters.filter((name) => ['experiment', 'source', 'handshakes'].includes(name));
    const values = used.map((name) => `--${name} ${parametersOf(scope)[name]}`).join(' ');
    cli.progress(`No rows match${values && `, with ${values}`}.`);
    if (query.name === 'needs-rsa')
      cli.progress(
        `No selected client is known to need RSA. To see how many were seen: ${cli.suggest('query rsa-trend')}`,
      );
  }).catch((error: unknown) => {
    if (!signal.aborted) throw error;
  });
  if (signal.aborted) process.exitCode = 130;
}

export default ((program, cli) => {
  program
    .command('query')
    .description('list the named queries, or run one')
    .argument('[name]', 'the query to run')
    .option('--from <time>', 'an age such as 24h, or an ISO 8601 time (default: the first row)')
    .option('--to <time>', 'the end of the range, which is not included')
    .option('--experiment <name>', "(default: the config's)")
    .option('--arm <name>', 'the arm to compare with control (default: the one being rolled out)')
    .option('--source <source>', 'visitor or probe (default: visitor)')
    .option('--handshakes <kind>', 'full, resumed or all (default: full)')
    .option('--client-family <name>', 'only this client type, or unknown')
    .option('--network <class>', 'only this network class, or unknown')
    .option('--country <code>', 'only this country, or unknown')
    .option('--region <name>', "only this region's probes")
    .option('--step <duration>', 'the length of a period (default: 1h for over-time, else 1d)', step)
    .option('--format <format>', 'any ClickHouse format')
    .addOption(new Option('--json', 'print an array of objects').conflicts('format'))
    .option('--raw', "in CSV, do not put ' before text that a spreadsheet would run as a formula")
    .option('--show-sql', 'print the statement with its values, and do not run it')
    .action((name: string | undefined, options: Options) =>
      name === undefined ? list(cli, options) : run(cli, namedQuery(name), options),
    );
}) satisfies RegisterCommand;
