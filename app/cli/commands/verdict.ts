import { Option } from 'commander';
import { parseDuration } from '../../../model/config/fields.ts';
import { exitCodes } from '../../../model/verdict.ts';
import { parsedAs, type RegisterCommand } from '../../context.ts';

interface Options {
  json?: boolean;
  segments?: boolean;
  experiment?: string;
  since?: Date;
  allStages?: boolean;
}

function parseSince(text: string): Date | undefined {
  const ago = parseDuration(text);
  if (ago !== undefined) return new Date(Math.max(0, Date.now() - ago));
  const match = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d(?::\d\d(?:\.\d+)?)?) ?(Z|[+-]\d\d:?\d\d)?)?$/i.exec(text.trim());
  // Date would read February 30 as a day in March.
  if (!match || !new Date(match[1]!).toJSON()?.startsWith(match[1]!)) return undefined;
  const date = new Date(`${match[1]}T${match[2] ?? '00:00'}${match[3] ?? 'Z'}`);
  return Number.isNaN(date.getTime()) ? undefined : date;
}

const since = parsedAs('a duration such as 6h, or a time such as 2026-03-01T12:00 (UTC unless it says)', parseSince);

export default ((program, cli) => {
  program
    .command('verdict')
    .description('compare the arms, and decide whether to advance, wait or roll back')
    .option('--json', 'print the whole result as JSON')
    .option('--segments', 'list every segment, not only the largest')
    .option('--experiment <name>', "another experiment than the config's")
    .option('--since <time>', "only the stages that began since then (default: the rollout's last --fresh)", since)
    .addOption(new Option('--all-stages', 'every stage, earlier attempts included').conflicts('since'))
    .addHelpText('after', '\nExit codes: 0 advance, 3 wait, 1 rollback or invalid.')
    .action(async (options: Options) => {
      const config = cli.config();
      const [{ withStore }, { computeVerdict }, { formatVerdict }, { refreshOptions }, { refreshSpans }] =
        await Promise.all([
          import('../../../store/open.ts'),
          import('../../../experiment/verdict/compute.ts'),
          import('../../../experiment/verdict/format.ts'),
          import('../../../queries/rollups/options.ts'),
          import('../../../queries/rollups/build.ts'),
        ]);
      const { experiment = config.experiment.name } = options;
      const verdict = await withStore(cli, config, 'admin', async (store) => {
        // Without `up`, nothing else would work off a backlog.
        await refreshSpans(store, {
          ...refreshOptions(store, config, true),
          experiment,
          onBacklog: (records) =>
            records > 2e6 && cli.progress(`Summarising ${records.toLocaleString('en-US')} new rows…`),
        });
        return computeVerdict(store, config, { experiment, since: options.allStages ? null : options.since });
      });
      cli.result(options, verdict, () => formatVerdict(verdict, options));
      process.exitCode = exitCodes[verdict.decision];
    });
}) satisfies RegisterCommand;
