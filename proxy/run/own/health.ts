// The health of our own edge, from Envoy's counters, which also cross-check the module's.
import { availableParallelism } from 'node:os';
import { descriptorLimit } from '../../../infra/process/proc.ts';
import { usualConnections } from '../../../model/config/edge.ts';
import type { EdgeCounts, ResumptionCheck } from '../../../model/status.ts';
import type { EdgeModel } from '../../config/model.ts';
import type { EdgeReport } from '../certificates.ts';
import { askEnvoys, type EnvoyAnswer } from '../envoys.ts';
import { type Admin, sumOf } from './admin.ts';
import { descriptorFindings, UpstreamWatch } from './limits.ts';

type Stats = Record<string, number>;

/** The counts that the module does not keep itself, or keeps only for the connections that reach it. */
export type AdminCounts = Record<Exclude<keyof EdgeCounts, 'log_write_failures'>, number>;

const [listener, site] = ['^listener\\.(public|probe_.+)\\.', '^cluster\\.site(_\\w+)?\\.'];

/** Each count is the sum of the statistics that match. */
const counted: Record<keyof AdminCounts, string> = {
  connections_accepted: `${listener}downstream_cx_total$`,
  open_connections: `${listener}downstream_cx_active$`,
  handshakes: `${listener}ssl\\.handshake$`,
  resumed: `${listener}ssl\\.session_reused$`,
  refused_connections: `${listener}downstream_global_cx_overflow$`,
  upstream_connect_failures: `${site}upstream_cx_connect_fail$`,
  upstream_responses: `${site}upstream_rq_completed$`,
  upstream_errors: `${site}upstream_rq_5xx$`,
  rejected_secrets: '^sds\\..*\\.(key_rotation_failed|update_rejected)$',
};

function countsOf(stats: Stats): AdminCounts {
  const totals = Object.fromEntries(Object.entries(stats).filter(([name]) => !/\.worker_\d+\.downstream/.test(name)));
  const entries = Object.entries(counted).map(([name, pattern]) => [name, sumOf(totals, new RegExp(pattern))]);
  return Object.fromEntries(entries) as AdminCounts;
}

type Handshakes = Pick<AdminCounts, 'handshakes' | 'resumed'>;

/**
 * Checks the module's count of resumed handshakes, which it infers, against Envoy's total. Both move under load, so the
 * module's must lie between Envoy's before and after, less at most one handshake on each worker that only Envoy has
 * counted yet.
 */
export function checkResumption(
  before: Handshakes,
  { full, resumed, unknown }: Pick<EnvoyAnswer['counts'], 'full' | 'resumed' | 'unknown'>,
  after: Handshakes,
  workers: number,
): ResumptionCheck {
  const underWay = Math.min(workers, Math.max(0, after.handshakes - full - resumed - unknown));
  const agrees = resumed <= after.resumed && resumed + unknown + underWay >= before.resumed;
  return { envoy: after.resumed, module: resumed, unknown, agrees };
}

/** The counters that cause a warning, and for how long after they last rose. */
const warningCounters: { count: keyof AdminCounts; shownForMs: number; text: (count: number) => string }[] = [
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
];

export type HealthKey = 'counts' | 'resumption_check' | 'upstream_failing' | 'descriptors';

export class EdgeHealth {
  readonly #admin: Admin;
  readonly #model: EdgeModel;
  readonly #upstream = new UpstreamWatch();
  readonly #changed = new Map<keyof AdminCounts, { value: number; atMs: number }>();

  constructor(admin: Admin, model: EdgeModel) {
    this.#admin = admin;
    this.#model = model;
  }

  /** Reads the counters, and notes which have moved. Undefined if Envoy does not answer. */
  async #sample(): Promise<AdminCounts | undefined> {
    const counts = await this.#admin.stats(Object.values(counted).join('|')).then(countsOf, () => undefined);
    if (!counts) return undefined;
    this.#upstream.note(counts);
    for (const { count } of warningCounters) {
      if (this.#changed.get(count)?.value === counts[count]) continue;
      this.#changed.set(count, { value: counts[count], atMs: performance.now() });
    }
    return counts;
  }

  async report(pid: number): Promise<EdgeReport<HealthKey> & { readonly problems: readonly string[] }> {
    const { config, dir, upstream } = this.#model;
    const before = await this.#sample();
    const module = before && (await askEnvoys(dir)).answers.find((answer) => answer.pid === pid);
    const counts = module && (await this.#sample());
    if (!before || !module || !counts) {
      return {
        details: { counts: null, resumption_check: null },
        summary: [],
        warnings: [],
        problems: ['Envoy does not answer.'],
      };
    }
    const warnings = warningCounters.flatMap(({ count, shownForMs, text }) =>
      counts[count] > 0 && performance.now() - this.#changed.get(count)!.atMs < shownForMs ? text(counts[count]) : [],
    );
    const check = checkResumption(before, module.counts, counts, config.edge.workers ?? availableParallelism());
    if (!check.agrees) {
      warnings.push(
        `The module counted ${check.module} resumed handshakes and Envoy ${check.envoy}: ` +
          'do not trust resumed and cert_key on this edge.',
      );
    }
    const most = config.edge.max_connections ?? usualConnections;
    const descriptors = descriptorFindings(descriptorLimit(pid) ?? null, most, counts.open_connections);
    const failing = this.#upstream.problem(upstream);
    return {
      details: {
        counts: { ...counts, log_write_failures: module.write_failures },
        resumption_check: check,
        upstream_failing: failing.length > 0,
        descriptors: descriptors.details,
      },
      summary: [`room for ${most} connections`],
      warnings: [...warnings, ...descriptors.warnings],
      problems: [...failing, ...descriptors.problems],
    };
  }
}
