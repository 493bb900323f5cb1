import { printable } from '../../../model/text.ts';
import { readStatus } from '../../../infra/host/status.ts';
import type { Config } from '../../../model/config/index.ts';
import { layoutOf, recordsDirOf, sharedDirOf } from '../../../model/layout.ts';
import type { StackStatus } from '../../../model/status.ts';
import type { RegisterCommand } from '../../context.ts';
import { formatTable } from '../../../infra/table.ts';

function describe(status: Pick<StackStatus, 'processes' | 'endpoints' | 'summary' | 'problems' | 'warnings'>): string {
  const { processes, endpoints, summary, problems, warnings } = status;
  const rows = processes.map(({ name, state, pid, restarts }) => [name, state, pid, restarts, endpoints[name]]);
  const probePorts = Object.entries(endpoints)
    .filter(([name]) => name.startsWith('probe.'))
    .map(([name, address]) => `probes reach ${name.slice('probe.'.length)} on ${address}`);
  const byPart = { ...summary, edge: [...(summary.edge ?? []), ...probePorts] };
  return [
    ...(rows.length > 0 ? [formatTable(['process', 'state', 'pid', 'restarts', 'address'], rows), ''] : []),
    ...[
      ...Object.entries(byPart).flatMap(([name, lines]) => lines.map((line) => `${name}: ${line}`)),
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
      // In one of the Gateway's pods, this `up` speaks for itself. Anywhere else the store speaks for all of them.
      if (config.edge.gateway !== undefined && !status?.roles.includes('edge')) {
        const { pods, summary, problems } = await (await import('../../gateway/pods.ts')).podsStatus(config, cli.env);
        const own = status ?? { healthy: true, processes: [], endpoints: {}, summary: {}, problems: [], warnings: [] };
        const healthy = own.healthy && problems.length === 0;
        const whole = {
          ...own,
          healthy,
          summary: { ...own.summary, pods: summary },
          problems: [...own.problems, ...problems],
        };
        cli.result(options, { running: status !== undefined, ...whole, pods }, () => describe(whole));
        process.exitCode = healthy ? 0 : 1;
        return;
      }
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
