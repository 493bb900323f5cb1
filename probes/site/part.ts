import { startSite } from './server.ts';
import type { Service } from '../../infra/host/service.ts';

/** The upstream that `edge.upstream: demo` stands for. */
export default {
  role: 'edge',
  async start(context) {
    return context.config.edge.upstream === 'demo' ? startSite(await context.listenOn('site')) : undefined;
  },
} satisfies Service;
