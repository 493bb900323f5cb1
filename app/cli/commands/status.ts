import { printable } from '../../../model/text.ts';
import { readStatus } from '../../../infra/host/status.ts';
import type { Config } from '../../../model/config/index.ts';
import { layoutOf, recordsDirOf, sharedDirOf } from '../../../model/layout.ts';
import type { StackStatus } from '../../../model/status.ts';
import type { RegisterCommand } from '../../context.ts';
import { formatTable } from '../../../infra/table.ts';

function describe(status: StackStatus): string {
  const { processes, endpoints, summary, problems, warnings } = status;
  const rows = processes.map(({ name, state, pid, restarts }) => [name, state, pid, restarts, endpoints[name]]);
  const others = Object.entries(endpoints).filter(([name]) => name.startsWith('probe.'));
  return [
    formatTable(['process', 'state', 'pid', 'restarts', 'address'], rows),
    '',
    ...[
      ...Object.entries(summary).flatMap(([name, lines]) => lines.map((line) => `${name}: ${line}`)),
      ...others.map(([name, address]) => `edge: probes reach ${name.slice('probe.'.length)} on ${address}`),
      ...problems.map((problem) => `Problem: ${problem}`),
      ...warnings.map((warning) => `Warning: ${warning}`),
    ].map(printable),
  ].join('\n');
}

async function describeUnattended(config: Config): Promise<string[]> {
  const { askEnvoys } = await import('../../../proxy/run/envoys.ts');
  // findings.ts takes long to load, and has nothing to say unless an Envoy runs.
  const { answers } = await askEnvoys(sharedDirOf(config));
  const envoys =
    answers.length > 0 ? await (await import('../../../proxy/run/findings.ts')).describeUnattended(config) : [];
  const { describeDrops, droppedRecords } = await import('../../../collector/spool/losses.ts');
  const layout = layoutOf(config.data_dir);
  return [...envoys, ...describeDrops(layout, droppedRecords(layout, recordsDirOf(config)))];
}

export default ((program, cli) => {
  program
    .command('status')
    .description(
      'Shows the processes of a running `up`, the split, the pipeline and any warnings. Exits 1 unless all work.',
    )
    .option('--json', 'print JSON')
    .action(async (options: { json?: boolean }) => {
      const config = cli.config();
      const status = await readStatus(config);
      const meanwhile = status ? [] : await describeUnattended(config);
      const stopped = {
        healthy: false,
        problems: ['firstflight is not running'],
        processes: [],
        endpoints: {},
        warnings: meanwhile,
      };
      cli.result(options, { running: status !== undefined, ...(status ?? stopped) }, () =>
        status
          ? describe(status)
          : [
              `${meanwhile.length > 0 ? 'up is not' : 'Nothing is'} running in ${config.data_dir}. Start it with: ${cli.suggest('up')}`,
              ...meanwhile,
            ]
              .map(printable)
              .join('\n'),
      );
      if (!status?.healthy) process.exitCode = 1;
    });
}) satisfies RegisterCommand;
