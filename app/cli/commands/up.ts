import type { ReloadRequest } from '../../../infra/host/control.ts';
import { whenAborted } from '../../../infra/host/until.ts';
import { type RoleName, roleNames, type StackStatus } from '../../../model/status.ts';
import { printable } from '../../../model/text.ts';
import { type Cli, parsedAs, type RegisterCommand } from '../../context.ts';

const roleList = parsedAs(`a list such as edge,collector, from ${roleNames.join(', ')}`, (text) => {
  const roles = text.split(',').map((role) => role.trim());
  return roles.every((role) => roleNames.includes(role as RoleName)) ? (roles as RoleName[]) : undefined;
});

function greet(cli: Cli, hostname: string, { endpoints, problems, warnings, web, attached }: StackStatus): void {
  if (attached) cli.progress(`Working beside your own Envoy, through ${attached.shared_dir}`);
  else if (endpoints.edge) cli.progress(`Serving https://${hostname} on ${endpoints.edge}`);
  if (web) cli.progress(`Dashboard: http://${endpoints.web}/`);
  for (const problem of problems) cli.progress(printable(`Problem: ${problem}`));
  for (const warning of warnings) cli.progress(printable(`Warning: ${warning}`));
}

export default ((program, cli) => {
  program
    .command('up')
    .description(
      'Runs the edge, the collector, the store and the web app in the foreground. Ctrl-C flushes and stops them. ' +
        'The edge starts first. While it serves, a part that fails is shown by `status`, and tried again.',
    )
    .option('--only <roles>', `run only these roles, comma-separated: ${roleNames.join(', ')}`, roleList)
    .option('--check', "install the tools, check the config and the edge's files, and start nothing")
    .action(async (options: { only?: RoleName[]; check?: boolean }) => {
      const { checkStack, startStack } = await import('../../up.ts');
      const { becomeRelease, checkUpgrade } = await import('../../upgrade.ts');
      const { releaseHash } = await import('../../../infra/release.ts');
      const config = cli.config();
      const roles = options.only ?? roleNames;
      if (options.check) {
        await checkStack(config, cli, roles);
        return cli.progress(`${config.file} is fine.`);
      }
      const signal = cli.interrupted();
      const upgrade = Promise.withResolvers<ReloadRequest>();
      const service = { env: cli.env, toolbox: cli.toolbox, progress: cli.progress, isService: true };
      const stack = await startStack(config, service, roles, {
        signal,
        outlastsFailures: roles.includes('edge'),
        release: releaseHash(),
        async upgrade(request) {
          await checkUpgrade(request, roles);
          upgrade.resolve(request);
        },
      });
      try {
        if (!signal.aborted) {
          greet(cli, config.hostname, await stack.status());
          cli.progress(`Running ${roles.join(', ')}, with data in ${config.data_dir}. Ctrl-C stops.`);
        }
        const request = await Promise.race([whenAborted(signal), upgrade.promise]);
        cli.progress(request ? `Upgrading to ${request.launcher}` : 'Stopping');
        if (request) await stack.handOver();
        if (request && !signal.aborted) becomeRelease(request, roles);
      } finally {
        await stack.stop();
      }
      // A tool may still be building. Its reaper ends it.
      process.exit();
    });
}) satisfies RegisterCommand;
