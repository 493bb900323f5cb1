import { readStatus } from '../../../infra/host/status.ts';
import type { StackStatus } from '../../../model/status.ts';
import { type Reply, text, type Web, type WebRequest, type Route } from '../route.ts';

/**
 * Why the stack is unhealthy. If a token is set, only the processes are named: problems may hold paths and host names.
 */
function reasonOf(status: StackStatus | undefined, needsToken: boolean): string {
  if (!status) return 'up is still starting, or does not answer';
  const down = status.processes.filter(({ state }) => state !== 'running');
  const reasons = needsToken ? down.map(({ name, state }) => `${name} is ${state}`) : status.problems;
  return reasons.join('\n') || 'a role is not ready; see firstflight status';
}

export const healthRoutes: Route[] = [
  { method: 'GET', path: '/livez', open: true, handle: () => text('ok\n') },
  {
    method: 'GET',
    path: '/healthz',
    open: true,
    async handle(_request: WebRequest, { config }: Web): Promise<Reply> {
      const status = await readStatus(config);
      return status?.healthy ? text('ok\n') : text(`${reasonOf(status, config.web.token_env !== undefined)}\n`, 503);
    },
  },
];
