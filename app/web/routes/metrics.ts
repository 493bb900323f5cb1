import { metricsContentType } from '../../../probes/monitor/scrape.ts';
import { webMetrics } from '../metrics.ts';
import type { WebRoute } from '../route.ts';

let metrics: (() => Promise<string>) | undefined;

export const metricsRoutes: WebRoute[] = [
  {
    method: 'GET',
    path: '/metrics',
    async handle(_request, { config, admin }) {
      metrics ??= webMetrics(config, admin);
      return { type: metricsContentType, body: await metrics() };
    },
  },
];
