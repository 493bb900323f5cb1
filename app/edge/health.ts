// What Envoy's own counters say about the edge and about its records.
import type { RoleReport } from '../stack/role.ts';
import { sumOf } from './admin.ts';
import type { RunningEnvoy } from './envoy.ts';

const listeners = '^listener\\.(public|probe_.+)\\.';
const watched = [
  `${listeners}(ssl\\.(handshake|session_reused)|downstream_(cx_active|cx_total|global_cx_overflow))$`,
  '^cluster\\.site\\.upstream_cx_connect_fail$',
  '^sds\\..*\\.(key_rotation_failed|update_rejected)$',
  '^filesystem\\.write_failed$',
  'firstflight_',
].join('|');

const withoutModule = 'resumed, cert_key, ecdsa_capable, handshake_bytes_sent, rtt_us and retransmits are NULL';

/** Counts since Envoy started. */
function countsOf(stats: Record<string, number>): Record<string, number> {
  return {
    connections_accepted: sumOf(stats, /^listener\.(?!.*\.(worker_\d+|main_thread)\.).*\.downstream_cx_total$/),
    handshakes: sumOf(stats, /\.ssl\.handshake$/),
    resumed: sumOf(stats, /\.ssl\.session_reused$/),
    open_connections: sumOf(stats, /^listener\.(?!.*\.(worker_\d+|main_thread)\.).*\.downstream_cx_active$/),
    refused_connections: sumOf(stats, /\.downstream_global_cx_overflow$/),
    upstream_connect_failures: sumOf(stats, /\.upstream_cx_connect_fail$/),
    rejected_secrets: sumOf(stats, /^sds\./),
    log_write_failures: sumOf(stats, /^filesystem\./),
  };
}

const troubles: Record<string, (count: number) => string> = {
  refused_connections: (count) => `The edge has refused ${count} connections at edge.max_connections.`,
  upstream_connect_failures: (count) => `The edge has failed ${count} times to connect to edge.upstream.`,
  rejected_secrets: (count) => `Envoy has rejected ${count} new certificates or ticket keys, and kept the old ones.`,
  log_write_failures: (count) => `The edge has failed ${count} times to write its log, and lost those records.`,
};

export class EdgeHealth {
  readonly #envoy: RunningEnvoy;

  constructor(envoy: RunningEnvoy) {
    this.#envoy = envoy;
  }

  async report(): Promise<RoleReport> {
    const { model, moduleProblem } = this.#envoy;
    const loaded = model.recorder.kind === 'module';
    const module = { loaded, reason: loaded ? null : (moduleProblem ?? 'edge.module is false') };
    const summary = loaded ? [] : [`no module (${module.reason}), so ${withoutModule}`];
    const warnings = moduleProblem ? [`The edge runs without its module, so ${withoutModule}. ${moduleProblem}`] : [];

    const stats = await this.#read();
    if (!stats) {
      const details = { module, counts: null, resumption_check: null };
      return { details, summary, warnings: [...warnings, 'Envoy does not answer.'] };
    }
    const counts = countsOf(stats);
    summary.push(`${counts.handshakes} handshakes, ${counts.resumed} resumed, ${counts.open_connections} open`);
    for (const [name, describe] of Object.entries(troubles)) if (counts[name]) warnings.push(describe(counts[name]));

    const check = loaded ? await this.#checkResumption(stats) : null;
    if (check?.agrees === false) {
      warnings.push(
        `The module counted ${check.module} resumed handshakes and Envoy ${check.envoy}: ` +
          'do not trust resumed and cert_key on this edge.',
      );
    }
    if (check?.unknown) warnings.push(`The module could not tell whether ${check.unknown} handshakes were resumed.`);
    return { details: { module, counts, resumption_check: check }, summary, warnings };
  }

  #read(): Promise<Record<string, number> | undefined> {
    return this.#envoy.admin.stats(watched).catch(() => undefined);
  }

  /**
   * The module infers resumption; Envoy knows it, but only as a total. Both move under load, so the module's count
   * must lie between Envoy's before and after, less one handshake on each worker that only Envoy has counted yet.
   */
  async #checkResumption(before: Record<string, number>): Promise<ResumptionCheck | null> {
    const [during, after] = [await this.#read(), await this.#read()];
    if (!during || !after) return null;
    const [least, most] = [countsOf(before), countsOf(after)];
    const module = sumOf(during, /firstflight_resumed$/);
    const unknown = sumOf(during, /firstflight_unknown$/);
    const underWay = Math.max(0, least.handshakes! - module - unknown - sumOf(during, /firstflight_full$/));
    const agrees = module <= most.resumed! && module + unknown + Math.min(underWay, 1024) >= least.resumed!;
    return { envoy: countsOf(during).resumed!, module, unknown, agrees };
  }
}

interface ResumptionCheck {
  readonly envoy: number;
  readonly module: number;
  readonly unknown: number;
  readonly agrees: boolean;
}
