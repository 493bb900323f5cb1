import { Option } from 'commander';
import { parseTime, timeForms } from '../../../model/time.ts';
import { exitCodes } from '../../../model/verdict.ts';
import { parsedAs, type RegisterCommand } from '../../context.ts';

interface Options {
  json?: boolean;
  segments?: boolean;
  experiment?: string;
  since?: Date;
  allStages?: boolean;
}

const since = parsedAs(timeForms, parseTime);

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
      const [{ withStore }, { computeVerdict }, { formatVerdict }] = await Promise.all([
        import('../../../store/open.ts'),
        import('../../../experiment/verdict/compute.ts'),
        import('../../../experiment/verdict/format.ts'),
      ]);
      const verdict = await withStore(cli, config, 'admin', (store) =>
        computeVerdict(store, config, {
          experiment: options.experiment,
          since: options.allStages ? null : options.since,
          // Without `up`, nothing would work off a backlog, so this takes in one of any size.
          onBacklog: (records) =>
            records > 2e6 && cli.progress(`Summarising ${records.toLocaleString('en-US')} new rows…`),
        }),
      );
      cli.result(options, verdict, () => formatVerdict(verdict, options));
      process.exitCode = exitCodes[verdict.decision];
    });
}) satisfies RegisterCommand;
