// What Envoy's own counters say about the edge and about its records.
import { availableParallelism } from 'node:os';
import { descriptorLimit } from '../../infra/process/proc.ts';
import { usualConnections } from '../../model/config/edge.ts';
import type { EdgeCounts, EdgeStatus, ResumptionCheck } from '../../model/status.ts';
import { sumOf } from './admin.ts';
import type { RunningEnvoy } from './envoy.ts';
import { descriptorFindings, UpstreamWatch } from './limits.ts';

type Stats = Record<string, number>;

/** What one piece of the edge adds to `status`. */
export interface EdgeReport<Key extends keyof EdgeStatus> {
  readonly details: Pick<EdgeStatus, Key>;
  readonly summary: readonly string[];
  readonly warnings: readonly string[];
}

/** Each count is the sum of the statistics that match. `listener` and `site` match how their names start. */
export const countedIn = (listener: string, site: string): Record<keyof EdgeCounts, string> => ({
  connections_accepted: `${listener}downstream_cx_total$`,
  open_connections: `${listener}downstream_cx_active$`,
  handshakes: `${listener}ssl\\.handshake$`,
  resumed: `${listener}ssl\\.session_reused$`,
  refused_connections: `${listener}downstream_global_cx_overflow$`,
  upstream_connect_failures: `${site}upstream_cx_connect_fail$`,
  upstream_responses: `${site}upstream_rq_completed$`,
  upstream_errors: `${site}upstream_rq_5xx$`,
  rejected_secrets: '^sds\\..*\\.(key_rotation_failed|update_rejected)$',
  log_write_failures: '^filesystem\\.write_failed$',
});

const counted = countedIn('^listener\\.(public|probe_.+)\\.', '^cluster\\.site(_\\w+)?\\.');

export function countsOf(stats: Stats, patterns = counted): EdgeCounts {
  const totals = Object.fromEntries(Object.entries(stats).filter(([name]) => !/\.worker_\d+\.downstream/.test(name)));
  const entries = Object.entries(patterns).map(([name, pattern]) => [name, sumOf(totals, new RegExp(pattern))]);
  return Object.fromEntries(entries) as Record<keyof EdgeCounts, number>;
}

/**
 * The module infers resumption; Envoy knows it, but only as a total. Both move under load, so the module's count must
 * lie between Envoy's before and after, less at most one handshake on each worker that only Envoy has counted yet.
 */
export function checkResumption(before: Stats, during: Stats, after: Stats, workers: number): ResumptionCheck {
  const [least, most] = [countsOf(before), countsOf(after)];
  const module = sumOf(during, /firstflight_resumed$/);
  const unknown = sumOf(during, /firstflight_unknown$/);
  const underWay = Math.min(workers, Math.max(0, most.handshakes - sumOf(during, /firstflight_/)));
  const agrees = module <= most.resumed && module + unknown + underWay >= least.resumed;
  return { envoy: countsOf(during).resumed, module, unknown, agrees };
}

export const withoutModule = 'resumed, cert_key, ecdsa_capable, handshake_bytes_sent, rtt_us and retransmits are NULL';

/** The counters that cause a warning, and for how long after they last rose. Lost records stay worth one. */
const troubles: { count: keyof EdgeCounts; shownForMs: number; text: (count: number) => string }[] = [
  {
    count: 'upstream_connect_failures',
    shownForMs: 60_000,
    text: (count) => `The edge has lately failed to connect to edge.upstream (${count} times in all).`,
  },
  {
    count: 'refused_connections',
    shownForMs: 3_600_000,
    text: (count) => `The edge has refused ${count} connections at edge.max_connections.`,
  },
  {
    count: 'rejected_secrets',
    shownForMs: Infinity,
    text: (count) => `Envoy has rejected ${count} new certificates or ticket keys, and kept the old ones.`,
  },
  {
    count: 'log_write_failures',
    shownForMs: Infinity,
    text: (count) => `The edge has failed ${count} times to write its log, and lost those records.`,
  },
];

type HealthReport = EdgeReport<'module' | 'counts' | 'resumption_check' | 'upstream_failing' | 'descriptors'> & {
  readonly problems: readonly string[];
};

export class EdgeHealth {
  readonly #envoy: RunningEnvoy;
  readonly #upstream = new UpstreamWatch();
  readonly #changed = new Map<keyof EdgeCounts, { value: number; atMs: number }>();

  constructor(envoy: RunningEnvoy) {
    this.#envoy = envoy;
  }

  /** Reads the counters, and notes which have moved. Undefined if Envoy does not answer. */
  async sample(): Promise<Stats | undefined> {
    const pattern = [...Object.values(counted), 'firstflight_'].join('|');
    const stats = await this.#envoy.admin.stats(pattern).catch(() => undefined);
    if (!stats) return undefined;
    const counts = countsOf(stats);
    this.#upstream.note(counts);
    for (const { count } of troubles) {
      if (this.#changed.get(count)?.value === counts[count]) continue;
      this.#changed.set(count, { value: counts[count], atMs: Date.now() });
    }
    return stats;
  }

  async report(): Promise<HealthReport> {
    const { model, moduleProblem } = this.#envoy;
    const loaded = model.recorder.kind === 'module';
    const module = { loaded, reason: loaded ? null : (moduleProblem ?? 'edge.module is false') };
    const summary = loaded ? [] : [`no module (${module.reason}), so ${withoutModule}`];
    const warnings = moduleProblem ? [`The edge runs without its module, so ${withoutModule}. ${moduleProblem}`] : [];

    const before = await this.sample();
    const during = before && (await this.sample());
    const after = during && (await this.sample());
    if (!before || !during || !after) {
      const details = { module, counts: null, resumption_check: null };
      return { details, summary, warnings: [...warnings, 'Envoy does not answer.'], problems: [] };
    }
    const counts = countsOf(after);
    const most = model.config.edge.max_connections ?? usualConnections;
    summary.push(
      `${counts.handshakes} handshakes, ${counts.resumed} resumed, ${counts.open_connections} open of at most ${most}`,
    );
    for (const { count, shownForMs, text } of troubles) {
      if (counts[count] > 0 && Date.now() - this.#changed.get(count)!.atMs < shownForMs)
        warnings.push(text(counts[count]));
    }

    const workers = model.config.edge.workers ?? availableParallelism();
    const check = loaded ? checkResumption(before, during, after, workers) : null;
    if (check?.agrees === false) {
      warnings.push(
        `The module counted ${check.module} resumed handshakes and Envoy ${check.envoy}: ` +
          'do not trust resumed and cert_key on this edge.',
      );
    }
    if (check?.unknown) warnings.push(`The module could not tell whether ${check.unknown} handshakes were resumed.`);

    const { pid } = this.#envoy.status();
    const limit = (pid === null ? undefined : descriptorLimit(pid)) ?? null;
    const descriptors = descriptorFindings(limit, most, counts.open_connections);
    const failing = this.#upstream.problem(model.upstream);
    return {
      details: {
        module,
        counts,
        resumption_check: check,
        upstream_failing: failing.length > 0,
        descriptors: descriptors.details,
      },
      summary,
      warnings: [...warnings, ...descriptors.warnings],
      problems: [...failing, ...descriptors.problems],
    };
  }
}
