import { join } from 'node:path';
import { type Address, formatAddress, isLoopback } from '../model/address.ts';
import { forwardOperators } from './forward.ts';

/** The collector reads its secrets from these environment variables, so none is in its config. */
export const collectorVariables = {
  token: 'FIRSTFLIGHT_COLLECTOR_TOKEN',
  storePassword: 'FIRSTFLIGHT_INGEST_PASSWORD',
  forwardToken: 'FIRSTFLIGHT_FORWARD_TOKEN',
} as const;

/**
 * Makes the collector pass each line on before it reads more. Without that, its counters do not tell how far a log is
 * delivered.
 */
export const collectorFlag = '--feature-gates=stanza.synchronousLogEmitter';

export interface CollectorSettings {
  /** The folders with `edge*.jsonl` and `events*.jsonl`. Without any, the collector takes only OTLP. */
  readonly logDirs: readonly string[];
  /** The folder for the queues. */
  readonly stateDir: string;
  readonly queueBytes: number;
  /**
   * The time between batches. The store plans every materialized view anew for each, at about 0.1 s of CPU however few
   * its records.
   */
  readonly batchMs: number;
  readonly otlp: Address;
  readonly tls?: { readonly chain: string; readonly key: string };
  readonly health: Address;
  readonly metrics: Address;
  readonly store: { readonly url: string; readonly database: string; readonly user: string; readonly ca?: string };
  readonly forward?: { readonly url: string; readonly hasToken: boolean; readonly ca?: string };
}

/** Escapes a value for the collector, which expands `${…}` even in one that it took from the environment. */
export const literal = (text: string): string => text.replaceAll('$', () => '$$');
const fromEnvironment = (variable: string): string => `\${env:${variable}}`;
/** Batch sizes in records. The logs are read 100 lines at a time, so a full batch needs no splitting. */
const [fullBatch, largestBatch] = [19_900, 20_000];
const retryForever = { enabled: true, initial_interval: '500ms', max_interval: '5s', max_elapsed_time: 0 };

/**
 * A receiver for one kind of log. It keeps no offsets: each start reads the logs from their beginning, and the spool
 * deletes those that the store has.
 */
function tail(settings: CollectorSettings, prefix: string, service: string): object {
  return {
    include: settings.logDirs.map((dir) => literal(join(dir.replace(/[*?[\]{}\\]/g, '\\$&'), `${prefix}*.jsonl`))),
    start_at: 'beginning',
    poll_interval: `${Math.min(1000, settings.batchMs / 2)}ms`,
    include_file_name: false,
    // A line without its newline is still being written.
    force_flush_period: 0,
    resource: { 'service.name': service },
    retry_on_failure: retryForever,
  };
}

/** The exporter to the second backend. Its own queue drops records when full, so it cannot hold up the store. */
function forwardExporter(forward: NonNullable<CollectorSettings['forward']>, queueBytes: number): object {
  return {
    endpoint: literal(forward.url),
    ...(forward.hasToken && {
      headers: { authorization: `Bearer ${fromEnvironment(collectorVariables.forwardToken)}` },
    }),
    ...(forward.ca && { tls: { ca_file: literal(forward.ca) } }),
    retry_on_failure: retryForever,
    sending_queue: { storage: 'file_storage', sizer: 'bytes', queue_size: queueBytes },
  };
}

function storeExporter(store: CollectorSettings['store']): object {
  const url = URL.parse(store.url);
  const storePath = url?.pathname.replace(/^\/$/, '');
  return {
    endpoint: literal(storePath ? url!.origin : store.url),
    database: store.database,
    username: literal(store.user),
    password: fromEnvironment(collectorVariables.storePassword),
    ...(store.ca && { tls: { ca_file: literal(store.ca) } }),
    // On loopback, compressing costs more than the bytes do.
    ...(isLoopback(url?.hostname ?? '') && { compress: 'none' }),
    create_schema: false,
    async_insert: false,
    timeout: '60s',
    // A batch that spans over 100 days would otherwise be refused forever, and block the queue.
    connection_params: {
      max_partitions_per_insert_block: '0',
      distributed_foreground_insert: '1',
      // The driver would take the URL's path for a database.
      ...(storePath && { http_path: literal(storePath) }),
    },
    retry_on_failure: retryForever,
  };
}

/**
 * The collector's config. Edge records stay unparsed in the body: ClickHouse parses them for less than half of the
 * collector's CPU.
 */
export function collectorConfig(settings: CollectorSettings): object {
  const { tls, forward } = settings;
  const readsLogs = settings.logDirs.length > 0;
  const timeout = `${settings.batchMs}ms`;
  const stateDir = literal(settings.stateDir);
  return {
    extensions: {
      file_storage: {
        directory: stateDir,
        create_directory: true,
        directory_permissions: '0700',
        fsync: true,
        // Compaction also drops the freed pages, which still hold addresses.
        compaction: { directory: stateDir, on_start: true, on_rebound: true, cleanup_on_start: true },
      },
      bearertokenauth: { token: fromEnvironment(collectorVariables.token) },
      health_check: { endpoint: formatAddress(settings.health) },
    },
    receivers: {
      ...(readsLogs && {
        'file_log/edge': tail(settings, 'edge', 'firstflight.edge'),
        'file_log/events': tail(settings, 'events', 'firstflight.event'),
      }),
      ...(readsLogs &&
        forward && {
          'file_log/forward': {
            ...tail(settings, 'edge', 'firstflight.edge'),
            // The second backend may not deduplicate, so this receiver keeps its offset in each file.
            storage: 'file_storage',
            retry_on_failure: { enabled: false },
            operators: forwardOperators,
          },
        }),
      otlp: {
        protocols: {
          http: {
            endpoint: formatAddress(settings.otlp),
            auth: { authenticator: 'bearertokenauth' },
            ...(tls && { tls: { cert_file: literal(tls.chain), key_file: literal(tls.key), reload_interval: '1m' } }),
          },
        },
      },
    },
    processors: {
      memory_limiter: { check_interval: '1s', limit_mib: 1024 },
      ...(forward && { batch: {} }),
      ...(readsLogs && {
        'batch/direct': { timeout, send_batch_size: fullBatch, send_batch_max_size: largestBatch },
      }),
    },
    exporters: {
      ...(forward && { otlp_http: forwardExporter(forward, settings.queueBytes) }),
      clickhouse: {
        ...storeExporter(settings.store),
        sending_queue: {
          storage: 'file_storage',
          sizer: 'bytes',
          queue_size: settings.queueBytes,
          // When the queue is full, agents keep their records.
          block_on_overflow: true,
          num_consumers: 1,
          batch: { flush_timeout: timeout, sizer: 'items', min_size: fullBatch, max_size: largestBatch },
        },
      },
      // No queue: one in memory would skip a refused batch at a stop, and a log's last line could then arrive without
      // it.
      ...(readsLogs && {
        'clickhouse/direct': { ...storeExporter(settings.store), sending_queue: { enabled: false } },
      }),
    },
    service: {
      extensions: ['file_storage', 'bearertokenauth', 'health_check'],
      pipelines: {
        ...(readsLogs && forward && { 'logs/forward': { receivers: ['file_log/forward'], exporters: ['otlp_http'] } }),
        ...(forward && {
          // `batch` answers before it exports. Otherwise a full queue here would make agents send one batch for ever.
          'logs/forward_pages': { receivers: ['otlp'], processors: ['batch'], exporters: ['otlp_http'] },
          'traces/forward': { receivers: ['otlp'], processors: ['batch'], exporters: ['otlp_http'] },
        }),
        logs: {
          receivers: ['otlp'],
          processors: ['memory_limiter'],
          exporters: ['clickhouse'],
        },
        ...(readsLogs && {
          'logs/direct': {
            receivers: ['file_log/edge', 'file_log/events'],
            processors: ['memory_limiter', 'batch/direct'],
            exporters: ['clickhouse/direct'],
          },
        }),
      },
      telemetry: {
        logs: { level: 'warn', disable_stacktrace: true },
        metrics: { readers: [{ pull: { exporter: { prometheus: { ...settings.metrics } } } }] },
      },
    },
  };
}
