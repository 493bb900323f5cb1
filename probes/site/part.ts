import { startSite } from './server.ts';
import type { Part } from '../../infra/host/part.ts';

/** The upstream that `edge.upstream: demo` stands for. */
export const sitePart: Part = {
  name: 'site',
  role: 'edge',
  async start(context) {
    return context.config.edge.upstream === 'demo' ? startSite(await context.listenOn('site')) : undefined;
  },
};
