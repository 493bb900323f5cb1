import { metricsContentType } from '../../../probes/monitor/scrape.ts';
import { webMetrics } from '../metrics.ts';
import type { Reply, Web, WebRequest, Route } from '../route.ts';

let metrics: (() => Promise<string>) | undefined;

export const metricsRoutes: Route[] = [
  {
    method: 'GET',
    path: '/metrics',
    async handle(_request: WebRequest, { config, admin }: Web): Promise<Reply> {
      metrics ??= webMetrics(config, admin);
      return { type: metricsContentType, body: await metrics() };
    },
  },
];
