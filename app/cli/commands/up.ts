import { once } from 'node:events';
import { type RoleName, roleNames } from '../../../model/status.ts';
import { parsedAs, type RegisterCommand } from '../../context.ts';

const roleList = parsedAs(`a list such as edge,collector, from ${roleNames.join(', ')}`, (text) => {
  const roles = text.split(',').map((role) => role.trim());
  return roles.every((role) => roleNames.includes(role as RoleName)) ? (roles as RoleName[]) : undefined;
});

export default ((program, cli) => {
  program
    .command('up')
    .summary('run the edge, collector, store and web app')
    .description(
      'Runs the edge, the collector, the store and the web app in the foreground. Ctrl-C flushes and stops them.',
    )
    .option('--only <roles>', `run only these roles, comma-separated: ${roleNames.join(', ')}`, roleList)
    .action(async (options: { only?: RoleName[] }) => {
      const { installRoles, startStack } = await import('../../up.ts');
      const config = cli.config();
      const roles = options.only ?? roleNames;
      await installRoles(config, cli, roles);
      const interrupted = cli.interrupted();
      const stack = await startStack(config, cli, roles);
      try {
        const { endpoints, warnings } = await stack.status();
        if (endpoints.edge) cli.progress(`Serving https://${config.hostname} on ${endpoints.edge}`);
        if (endpoints.web) cli.progress(`Dashboard: http://${endpoints.web}/`);
        for (const warning of warnings) cli.progress(`Warning: ${warning}`);
        cli.progress(`Running ${roles.join(', ')}, with data in ${config.data_dir}. Ctrl-C stops.`);
        if (!interrupted.aborted) await once(interrupted, 'abort');
        cli.progress('Stopping');
      } finally {
        await stack.stop();
      }
    });
}) satisfies RegisterCommand;
