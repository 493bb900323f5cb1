import { join } from 'node:path';
import { serialize } from 'node:v8';
import { packagePath, writeAtomically } from '../../infra/files.ts';
import { nodeCommand } from '../../infra/process/child.ts';
import { answers, supervise } from '../../infra/host/supervisor.ts';
import { dialable, formatAddress } from '../../model/address.ts';
import type { Part } from '../../infra/host/part.ts';
import { accessOf } from './access.ts';
import type { WebLaunch } from './main.ts';

export const webPart: Part = {
  name: 'web',
  role: 'web',
  async start(context) {
    const { config, layout, env } = context;
    const { token } = accessOf(config.web, env);
    const listen = await context.listenOn('web', config.web.listen);
    const url = `http://${formatAddress(dialable(listen))}`;

    // A restarted process gets the config that `up` started with, whatever the file says by then.
    const launchFile = join(layout.root, 'web', 'launch.v8');
    writeAtomically(launchFile, serialize({ config, listen } satisfies WebLaunch));

    const supervised = await supervise({
      name: 'web',
      ...nodeCommand(packagePath('app/web/main.ts'), launchFile),
      env,
      logFile: join(layout.logs, 'web.log'),
      ready: () => answers(`${url}/livez`),
      notify: (message) => context.progress(message),
    });
    return {
      process: () => supervised.status(),
      report: async () => ({
        details: { web: { url, needs_token: token !== undefined } },
        summary: [`Dashboard: ${url}${token ? ` (the password is in ${config.web.token_env})` : ''}`],
        warnings: [],
      }),
      stop: () => supervised.stop(),
    };
  },
};
