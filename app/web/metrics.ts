// The web app's /metrics.
import type { Config } from '../../model/config/index.ts';
import type { Store } from '../../model/store.ts';
import { currentSplit } from '../../experiment/stages/split-file.ts';
import { readStatus } from '../../infra/host/status.ts';
import { computeVerdict } from '../../experiment/verdict/compute.ts';
import { expirySamples } from '../../probes/monitor/certificate-metrics.ts';
import { renderSamples, type Sample, sample } from '../../probes/monitor/scrape.ts';
import { regionSamples, visitorSamples, vitalSamples } from '../../probes/monitor/store-metrics.ts';

async function statusSamples(config: Config): Promise<Sample[]> {
  const status = await readStatus(config);
  if (!status) throw new Error('up does not answer');
  const { edge, spool, beacon, store } = status;
  const certificates = (edge?.certificates ?? []).flatMap((certificate) => {
    const key = certificate.key_type.split('-')[0]?.toLowerCase();
    const labels = { target: `https://${config.hostname}`, certificate: certificate.name, key };
    const { not_before, not_after } = certificate.first_to_expire;
    return [
      ...expirySamples(labels, Date.parse(not_before), Date.parse(not_after)),
      sample('firstflight_certificate_info', { ...labels, key_type: certificate.key_type }, 1),
      sample('firstflight_certificate_chain_bytes', labels, certificate.chain_bytes),
      sample('firstflight_certificate_renewal_refused', labels, certificate.renewal_error !== null),
    ];
  });
  return [
    sample('firstflight_healthy', {}, status.healthy),
    ...status.processes.flatMap(({ name, state, restarts }) => [
      sample('firstflight_process_up', { process: name }, state === 'running'),
      sample('firstflight_process_restarts_total', { process: name }, restarts),
    ]),
    ...certificates,
    sample('firstflight_edge_handshakes_total', {}, edge?.counts?.handshakes),
    sample('firstflight_edge_open_connections', {}, edge?.counts?.open_connections),
    sample('firstflight_edge_upstream_responses_total', {}, edge?.counts?.upstream_responses),
    sample('firstflight_edge_upstream_errors_total', {}, edge?.counts?.upstream_errors),
    ...(edge ? vitalSamples(edge.name, edge) : []),
    sample('firstflight_store_damaged_parts', {}, store?.damaged_parts),
    sample('firstflight_dropped_records_total', {}, spool?.dropped_records),
    ...Object.entries(beacon?.reports ?? {}).map(([result, count]) =>
      sample('firstflight_beacon_reports_total', { result }, count),
    ),
    // Only a machine with an edge follows the rollout.
    ...(edge ? splitSamples(config) : []),
  ];
}

function splitSamples(config: Config): Sample[] {
  const { experiment, percents } = currentSplit(config);
  return Object.entries(percents).map(([arm, share]) =>
    sample('firstflight_rollout_percent', { experiment, arm }, share),
  );
}

async function verdictSamples(admin: Store, config: Config, signal: AbortSignal): Promise<Sample[]> {
  const { experiment, decision: present, rollout } = await computeVerdict(admin, config, { refresh: false, signal });
  return [
    ...['advance', 'wait', 'rollback', 'invalid'].map((decision) =>
      sample('firstflight_verdict', { experiment, decision }, decision === present),
    ),
    sample('firstflight_rollout_state', { experiment, state: rollout.state }, 1),
  ];
}

/** The time limit for all sources. It is under Prometheus's default scrape timeout of 10 s. */
const deadlineMs = 8000;
/** How long a page is reused, so that several scrapers cost the store no more than one. */
const cacheMs = 5000;

async function attempt(source: string, read: () => Promise<Sample[]>, expired: Promise<void>): Promise<Sample[]> {
  const samples = await Promise.race([read().catch(() => undefined), expired]);
  return [sample('firstflight_source_up', { source }, samples !== undefined), ...(samples ?? [])];
}

/** Gives the page. A source that fails or hangs is left out and marked, and does not take the others with it. */
export function webMetrics(config: Config, admin: Store): () => Promise<string> {
  async function collect(): Promise<string> {
    const signal = AbortSignal.timeout(deadlineMs);
    const expired = new Promise<void>((resolve) => signal.addEventListener('abort', () => resolve()));
    const parts = await Promise.all([
      attempt('probes', () => regionSamples(admin, config.monitor, { signal }), expired),
      attempt('visitors', () => visitorSamples(admin, { signal }), expired),
      attempt('verdict', () => verdictSamples(admin, config, signal), expired),
      // Last, so that what the edge on this machine says now replaces its last heartbeat.
      attempt('status', () => statusSamples(config), expired),
    ]);
    return renderSamples(parts.flat());
  }
  let page: Promise<string> | undefined;
  return () => (page ??= collect().finally(() => setTimeout(() => (page = undefined), cacheMs).unref()));
}
