import { packagePath } from '../../../infra/files.ts';
import { requestReload } from '../../../infra/host/control.ts';
import { readStatus } from '../../../infra/host/status.ts';
import { until } from '../../../infra/host/until.ts';
import { releaseHash } from '../../../infra/release.ts';
import type { Config } from '../../../model/config/index.ts';
import { CheckError } from '../../../model/errors.ts';
import type { StackStatus } from '../../../model/status.ts';
import { printable } from '../../../model/text.ts';
import type { RegisterCommand } from '../../context.ts';

/** How long an upgrade may take: the old release stops its parts, and the new one migrates the store. */
const upgradeMs = 15 * 60_000;

async function whenUpgraded(config: Config, pid: number, release: string): Promise<StackStatus> {
  const upgraded = async (): Promise<StackStatus | false> => {
    try {
      process.kill(pid, 0);
    } catch {
      throw new CheckError('up ended during the upgrade', 'Its output says why. Start it again.');
    }
    const status = await readStatus(config).catch(() => undefined);
    return status?.release === release && status.phase !== 'starting' && status;
  };
  const status = await until(upgraded, { withinMs: upgradeMs, everyMs: 500 });
  if (!status) throw new CheckError('the new release has not finished starting', 'See: firstflight status');
  return status;
}

export default ((program, cli) => {
  program
    .command('reload')
    .description(
      'Applies the config to the running `up`, and refuses or cuts no connection. If `up` runs another release, it ' +
        'becomes this one. A bad config changes nothing, and exits 2.',
    )
    .option('--json', 'print JSON')
    .action(async (options: { json?: boolean }) => {
      const config = cli.config();
      const before = await readStatus(config);
      if (!before) {
        throw new CheckError(
          `nothing is running in ${config.data_dir}`,
          `Start it with: ${cli.suggest('up')}. A change of data_dir needs a restart.`,
        );
      }
      const release = releaseHash();
      const request = { configFile: config.file, launcher: packagePath('firstflight'), release };
      const upgraded = (await requestReload(config.data_dir, request)) === 'upgrading';
      if (upgraded) cli.progress('The running up is of another release. Upgrading it, while the edge serves.');
      const status = upgraded ? await whenUpgraded(config, before.pid, release) : await readStatus(config);
      const { problems = [], warnings = [] } = status ?? {};
      cli.result(options, { config: config.file, upgraded, problems, warnings }, () =>
        [
          `${upgraded ? 'Upgraded, with' : 'Reloaded'} ${config.file}`,
          ...problems.map((problem) => `Problem: ${problem}`),
          ...warnings.map((warning) => `Warning: ${warning}`),
        ]
          .map(printable)
          .join('\n'),
      );
    });
}) satisfies RegisterCommand;
