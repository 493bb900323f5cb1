import { once } from 'node:events';
import { createServer } from 'node:http';
import { sendPageLoads } from '../delivery/collector.ts';
import type { PageLoad } from '../delivery/page-load.ts';
import { repeat } from '../../infra/host/repeat.ts';
import type { Part } from '../../infra/host/part.ts';
import { BeaconQueue } from './queue.ts';
import { localCollector } from '../delivery/destination.ts';

/** Takes the reports of visitors' browsers from the edge, and passes them to the collector. */
export const beaconPart: Part = {
  name: 'beacon',
  role: 'edge',
  uses: ({ beacon, collector }) => [beacon, collector],
  async start(context) {
    const { config, env } = context;
    if (!config.beacon.enabled) return undefined;
    // Loaded only here, since it names browsers with libraries that an edge otherwise does without.
    const { beaconEndpoint, outcomes } = await import('./endpoint.ts');

    const queue = new BeaconQueue();
    const reports = Object.fromEntries(outcomes.map((outcome) => [outcome, 0]));
    const endpoint = beaconEndpoint(config.beacon, {
      keep: (page) => queue.add(page),
      count: (outcome) => (reports[outcome]! += 1),
    });
    // Only the edge closes idle connections. If this server did, a request could cross with the close and fail.
    const server = createServer(
      { keepAliveTimeout: 0, requestTimeout: 10_000, connectionsCheckingInterval: 2000 },
      endpoint,
    );
    await once(server.listen(await context.listenOn('beacon')), 'listening');

    async function send(pages: readonly PageLoad[]): Promise<void> {
      // Not `probes.collector.url`: that is for agents, which may share this config.
      await sendPageLoads(localCollector(config, env), pages);
    }
    const delivery = repeat(1000, () => queue.drain(send));

    return {
      report: () => ({
        details: { beacon: { reports, waiting: queue.waiting, dropped: queue.dropped } },
        summary: [`${reports.accepted} reports accepted, ${reports.rate_limited} over the rate limit`],
        warnings: [
          ...(delivery.failure() ? [`Beacon reports wait for the collector: ${delivery.failure()}`] : []),
          ...(queue.dropped > 0
            ? [`${queue.dropped} beacon reports were dropped: the collector was away, or refused them.`]
            : []),
        ],
      }),
      async stop() {
        server.close().closeAllConnections();
        await delivery.stop();
        await queue.drain(send).catch(() => context.progress(`${queue.waiting} beacon reports were not delivered.`));
      },
    };
  },
};
