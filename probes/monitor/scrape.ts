// The metrics that state a present value. They are built anew for each scrape, so what is no longer known is absent.
import { Counter, Gauge, Registry } from 'prom-client';

/** blackbox_exporter's names are kept where the meaning is the same, so that its rules and dashboards work. */
const certificates = {
  probe_success: 'Whether the last certificate check or visit succeeded, by `probe`: certificate or journey.',
  probe_duration_seconds: 'How long the last certificate check or visit took. Only an agent has it for visits.',
  probe_ssl_earliest_cert_expiry: 'When the first certificate on the path that browsers use expires, in Unix time.',
  probe_ssl_last_chain_info: 'The `fingerprint_sha256` of the leaf.',
  probe_tls_version_info: 'The negotiated TLS `version`.',
  probe_tls_cipher_info: 'The negotiated `cipher`.',
  firstflight_certificate_offered: 'Whether the target serves a certificate with this kind of key.',
  firstflight_certificate_info: 'The `key_type` of the leaf, and the `key_exchange` that a check negotiated.',
  firstflight_certificate_lifetime_seconds: 'The whole validity of the certificate that expires first.',
  firstflight_certificate_chain_bytes: 'The size of the served chain.',
  firstflight_certificate_handshake_seconds: 'The TLS handshake of the last certificate check.',
  firstflight_certificate_renewal_refused: 'Whether the edge refused the present files and serves older ones.',
};

const journeys = {
  firstflight_journey_failed_step: '1 while the last visit has failed, with the `step`, such as "3 (click #pay)".',
  firstflight_page_tls_median_seconds: 'The median TLS handshake in the browser over 15 minutes, by `handshake`.',
};

const agent = {
  firstflight_agent_last_activity_timestamp_seconds: 'When the agent last ended a visit, or else when it started.',
  firstflight_agent_spool_records: 'Page loads that wait for the collector.',
  firstflight_agent_spool_bytes: 'The size of the page loads that wait for the collector.',
};

const web = {
  firstflight_region_last_seen_timestamp_seconds: 'The newest page load of a `region`, if within a day.',
  firstflight_region_expected: '1 for each `region` that should report.',
  firstflight_probe_silent:
    '1 for up to a day while a `journey` in a `browser`, or a certificate check, is overdue. Without monitor.regions, only agents that ran for 30 minutes count.',
  firstflight_recent_connections: "Visitors' connections over 15 minutes, by `arm`, `outcome` and `handshake`.",
  firstflight_recent_clients:
    'Clients over 15 minutes, by `arm` and `outcome`: ok if any handshake completed, else failed.',
  firstflight_handshake_median_seconds:
    "Visitors' median handshake in the newest stage, over at most 15 minutes, by `arm` and `handshake`. It has no interval, so compare arms with the verdict.",
  firstflight_handshake_p95_seconds:
    'The 95th percentile of the handshakes behind firstflight_handshake_median_seconds.',
  firstflight_edge_last_seen_timestamp_seconds: 'The newest heartbeat of an `edge` in the store, if within a day.',
  firstflight_edge_open_connections: 'Connections that the edge on this machine has open, probes included.',
  firstflight_edge_handshakes_total: 'Handshakes that the edge on this machine has completed, probes included.',
  firstflight_edge_upstream_responses_total: 'Answers from the site to the edge on this machine.',
  firstflight_edge_upstream_errors_total: 'Requests that got a 5xx, from the site or because it could not be reached.',
  firstflight_edge_upstream_failing: "1 while 90% of the site's latest answers to an `edge`, at least five, are 5xx.",
  firstflight_edge_descriptor_limit: 'How many files and sockets an `edge` may have open.',
  firstflight_edge_descriptors_needed: 'How many files and sockets an `edge` needs for edge.max_connections.',
  firstflight_edge_withheld_arms: 'Arms that get no clients on an `edge`, because their certificate is bad.',
  firstflight_dropped_records_total:
    'Records that the edge dropped, at collector.log_limit or on a full or stalled disk.',
  firstflight_store_damaged_parts: 'Parts of the embedded store whose rows are lost or cannot be read.',
  firstflight_rollout_percent: 'The intended share of clients, by `experiment` and `arm`, on a machine with an edge.',
  firstflight_verdict: '1 for the present `decision` on an `experiment`, and 0 for the others.',
  firstflight_rollout_state:
    '1 for the present `state`: not_started, waiting, advancing, complete, unguarded (complete, but nothing would roll back), invalid, harmed, aborted or rolled_back.',
  firstflight_beacon_reports_total: 'Reports that the beacon received, by `result`.',
  firstflight_healthy: 'Whether every role on this machine works.',
  firstflight_process_up: 'Whether a supervised `process` runs.',
  firstflight_process_restarts_total: 'Restarts of a supervised `process`.',
  firstflight_source_up:
    'Whether a `source` (status, probes, visitors or verdict) answered within 8 seconds. If not, its metrics are absent.',
};

/** The help of each metric, grouped as in docs/reference/metrics.md. A name that ends in `_total` is a counter. */
export const metricGroups = { certificates, journeys, agent, web };
export const metricHelp = { ...certificates, ...journeys, ...agent, ...web };

export type Labels = Readonly<Record<string, string | null | undefined>>;

export interface Sample {
  readonly name: keyof typeof metricHelp;
  readonly labels: Labels;
  /** An unknown value gives no series. */
  readonly value: number | boolean | null | undefined;
}

export const metricsContentType = Registry.PROMETHEUS_CONTENT_TYPE;

export const sample = (name: Sample['name'], labels: Labels, value: Sample['value']): Sample => ({
  name,
  labels,
  value,
});

export function knownLabels(labels: Labels): Record<string, string> {
  return Object.fromEntries(Object.entries(labels).filter((entry): entry is [string, string] => Boolean(entry[1])));
}

/** In Prometheus's text format. */
export function renderSamples(samples: readonly Sample[]): Promise<string> {
  const registry = new Registry();
  const known = samples.filter(({ value }) => value !== null && value !== undefined && !Number.isNaN(value));
  for (const [name, family] of Map.groupBy(known, ({ name }) => name)) {
    const labelNames = [...new Set(family.flatMap(({ labels }) => Object.keys(labels)))];
    const options = { name, help: metricHelp[name], labelNames, registers: [registry] };
    const metric = name.endsWith('_total') ? new Counter(options) : new Gauge(options);
    for (const { labels, value } of family) {
      if (metric instanceof Gauge) metric.set(knownLabels(labels), Number(value));
      else metric.inc(knownLabels(labels), Number(value));
    }
  }
  return registry.metrics();
}
