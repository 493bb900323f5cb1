import { readStatus, type StackStatus } from '../../stack/status.ts';
import { type Route, text } from '../route.ts';

/** This route is open, so it names processes and leaves out the warnings, which hold paths and host names. */
function reasonOf(status: StackStatus | undefined): string {
  if (!status) return 'up is still starting, or does not answer';
  const down = status.processes.filter(({ state }) => state !== 'running');
  return (
    down.map(({ name, state }) => `${name} is ${state}`).join('; ') || 'a role is not ready; see firstflight status'
  );
}

export default [
  { method: 'GET', path: '/livez', open: true, handle: () => text('ok\n') },
  {
    method: 'GET',
    path: '/healthz',
    open: true,
    async handle(_request, { config }) {
      const status = await readStatus(config);
      return status?.healthy ? text('ok\n') : text(`${reasonOf(status)}\n`, 503);
    },
  },
] satisfies Route[];
