// How far the collector has come, by its own counters.
import { get, type IncomingMessage } from 'node:http';
import { text as readText } from 'node:stream/consumers';
import type { CollectorCounts } from '../model/status.ts';

export interface Progress {
  readonly counts: CollectorCounts;
  /** The collector's instance id, which is new at each start. */
  readonly instance: string | undefined;
  /** The lines that it has read from the logs, and those of them that the store has taken, or that it gave up on. */
  readonly readLines: number;
  readonly sentLines: number;
  readonly failedLines: number;
  /** One of its readers is behind a log's end. It does not say which. */
  readonly isReading: boolean;
}

/** Reads the collector's counters. `address` is the host and port of its metrics. */
export async function readProgress(address: string): Promise<Progress> {
  // Not fetch, whose HTTP parser would stay in the memory of an `up` beside every Envoy.
  const response = await new Promise<IncomingMessage>((resolve, reject) => {
    get(`http://${address}/metrics`, { agent: false, signal: AbortSignal.timeout(8000) }, resolve).on('error', reject);
  });
  const text = await readText(response);
  const lines = text.split('\n');
  // A counter appears with its first increment.
  const total = (name: string, label = ''): number =>
    lines
      .filter((line) => line.startsWith(`otelcol_${name}`) && line.includes(label))
      .reduce((sum, line) => sum + Number(line.slice(line.lastIndexOf(' '))), 0);
  const readFrom = (log: string): number => total('receiver_accepted_log_records', `receiver="file_log/${log}"`);
  return {
    counts: {
      accepted_records: total('receiver_accepted_log_records'),
      sent_records: total('exporter_sent_log_records', 'exporter="clickhouse'),
      failed_records: total('exporter_send_failed_log_records', 'exporter="clickhouse'),
      queue_bytes: total('exporter_queue_size', 'exporter="clickhouse"'),
      forward_dropped_records:
        total('exporter_enqueue_failed_log_records', 'exporter="otlp_http') +
        total('exporter_send_failed_log_records', 'exporter="otlp_http'),
    },
    instance: /service_instance_id="([\w-]+)"/.exec(text)?.[1],
    readLines: readFrom('edge') + readFrom('events'),
    sentLines: total('exporter_sent_log_records', 'exporter="clickhouse/direct"'),
    failedLines: total('exporter_send_failed_log_records', 'exporter="clickhouse/direct"'),
    isReading: total('fileconsumer_reading_files') > 0,
  };
}
