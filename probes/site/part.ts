import { startSite } from './server.ts';
import type { Part } from '../../infra/host/part.ts';

/** The upstream that `edge.upstream: demo` stands for. */
export const sitePart: Part = {
  name: 'site',
  role: 'edge',
  // Once started it stays: an Envoy from before a reload may still be sending to it.
  uses: () => null,
  async start(context) {
    return context.config.edge.upstream === 'demo' ? startSite(await context.listenOn('site')) : undefined;
  },
};
