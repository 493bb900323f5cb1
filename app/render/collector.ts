// The config of a collector that the team runs itself, to which probe agents report. An edge's records go through the
// collector that its own `up` runs.
import { join } from 'node:path';
import { collectorConfig } from '../../collector/config.ts';
import { type Files, ports, yamlText } from '../../infra/deploy/plan.ts';
import type { Config } from '../../model/config/index.ts';
import { exposedLogin } from './clickhouse.ts';

export function ownCollectorFiles(config: Config): Files {
  const { data_dir, collector, store } = config;
  const loopback = (port: number): { host: string; port: number } => ({ host: '127.0.0.1', port });
  const { forward } = collector;
  const settings = {
    logDirs: [],
    stateDir: join(data_dir, 'own-collector'),
    queueBytes: collector.queue_limit,
    batchMs: collector.batch_interval,
    otlp: collector.listen ?? loopback(ports.collector),
    tls: collector.tls,
    health: loopback(13133),
    metrics: loopback(8888),
    store: {
      url: store.url ?? `http://127.0.0.1:${ports.clickhouse}`,
      database: store.database,
      user: exposedLogin(config).user,
      ca: store.ca,
    },
    forward: forward && { url: forward.url, ca: forward.ca, hasToken: forward.token_env !== undefined },
  };
  return { 'collector/config.yaml': yamlText(collectorConfig(settings)) };
}
