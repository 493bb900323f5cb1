// The top of the Monitor page: the state of each journey and each monitored certificate at the end of the range.
import { dayMs } from '../../../queries/scope.ts';
import { chainOf } from '../../../probes/monitor/certificate-metrics.ts';
import { type Expiry, expiryOf } from '../../../probes/monitor/expiry.ts';
import { type LatestCheck, latestChecks, type LatestJourney, latestJourneys } from '../../../probes/monitor/latest.ts';
import type { Conditions, JourneyKey } from './failed-visits.ts';
import { localStatus } from './local.ts';
import { probeRangeOf } from './monitor.ts';
import type { View, ViewContext } from './view.ts';

/**
 * The states, the worst first. `unknown`: it passed, but the collector is down. `idle`: nothing is recent, and nothing
 * is expected, as after a single run.
 */
const order = ['failing', 'expiring', 'silent', 'unknown', 'passing', 'idle'] as const;
export type ProbeState = (typeof order)[number];

/** One agent's walks of a journey, in one browser, network, device and arm. */
export interface JourneySeries extends Conditions {
  readonly state: ProbeState;
  readonly agent: string | null;
  readonly is_run: boolean;
  readonly last: string;
  readonly failed_in_a_row: number;
  readonly error: string | null;
}

export interface JourneyState extends JourneyKey {
  /** That of its worst series. */
  readonly state: ProbeState;
  /** The latest among the series in that state. */
  readonly last_visit: string | null;
  readonly series: readonly JourneySeries[];
  readonly failing: readonly JourneySeries[];
}

/** One chain of a site, with all the regions that see it alike. */
export interface SiteCertificate extends Pick<
  LatestCheck,
  'target' | 'arm' | 'address' | 'key' | 'result' | 'problem'
> {
  readonly state: ProbeState;
  readonly regions: readonly string[];
  readonly last_check: string;
  /** The check's warning, unless it is about the expiry. */
  readonly warning: string | null;
  /** Null if no chain was sent. */
  readonly served: { key_type: string; issuer: string; chain_bytes: number; expiry: Expiry } | null;
}

export interface ProbesNow {
  readonly at: string;
  readonly is_now: boolean;
  readonly is_collector_down: boolean;
  readonly rows: readonly JourneyState[];
  readonly certificates: readonly SiteCertificate[];
}

/** A region that has been silent for longer is forgotten, unless `monitor.regions` names it. */
const rememberedMs = 7 * dayMs;

const iso = (ms: number): string => new Date(ms).toISOString();
const byState = (a: { state: ProbeState }, b: { state: ProbeState }): number =>
  order.indexOf(a.state) - order.indexOf(b.state);
const groupsOf = <Item>(items: readonly Item[], key: (item: Item) => unknown[]): Item[][] =>
  [...Map.groupBy(items, (item) => JSON.stringify(key(item)))]
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .map(([, own]) => own);

function journeyState(own: readonly LatestJourney[], passed: ProbeState): JourneyState {
  const all = own.map((one): JourneySeries => {
    const { browser, network, device, arm, agent, is_run, failed_in_a_row, error } = one;
    const state = one.isFailing
      ? 'failing'
      : ({ current: passed, silent: 'silent', ended: 'idle' } as const)[one.arrival];
    return { state, browser, network, device, arm, agent, is_run, last: iso(one.lastMs), failed_in_a_row, error };
  });
  const { state } = all.sort(byState)[0]!;
  const series = all.filter((one) => state === 'idle' || one.state !== 'idle');
  const { target, region, journey } = own[0]!;
  const last_visit = series
    .flatMap((one) => (one.state === state ? one.last : []))
    .sort()
    .at(-1)!;
  return {
    target,
    region,
    journey,
    state,
    last_visit,
    series,
    failing: series.filter((one) => one.state === 'failing'),
  };
}

function siteCertificate(check: LatestCheck, atMs: number, passed: ProbeState): SiteCertificate {
  const { target, arm, address, key, result, problem, region, arrival, valid_from_ms, expires_ms } = check;
  const chain = chainOf(check);
  const first = {
    subject: check.expiring_subject ?? '',
    not_before: iso(valid_from_ms ?? 0),
    not_after: iso(expires_ms ?? 0),
  };
  const served = chain[0] && {
    key_type: String(chain[0].key_type),
    issuer: String(chain[0].issuer),
    chain_bytes: chain.reduce((sum, { bytes }) => sum + bytes, 0),
    expiry: expiryOf(first, chain[0], atMs),
  };
  const isExpiring = served !== undefined && served.expiry.level !== 'good';
  const found = result === 'failed' ? 'failing' : isExpiring ? 'expiring' : passed;
  return {
    ...{ target, arm, address, key, result, problem },
    state: ({ current: found, silent: 'silent', ended: 'idle' } as const)[arrival],
    regions: [region],
    last_check: iso(check.lastMs),
    warning: isExpiring ? null : check.warning,
    served: served ?? null,
  };
}

function siteCertificates(checks: readonly LatestCheck[], atMs: number, passed: ProbeState): SiteCertificate[] {
  const chains = groupsOf(checks, ({ target, arm, address, key }) => [target, arm, address, key !== 'rsa']);
  return chains.flatMap((own) => {
    // The results of single runs are hidden where an agent checks the same chain.
    const isWatched = own.some(({ arrival }) => arrival !== 'ended');
    const rows = own
      .filter(({ arrival }) => !isWatched || arrival !== 'ended')
      .map((check) => ({ check, row: siteCertificate(check, atMs, passed) }));
    return groupsOf(rows, ({ check, row }) => [row.state, row.result, row.problem, check.chain]).map((alike) => ({
      ...alike[0]!.row,
      regions: [...new Set(alike.map(({ check }) => check.region))].sort(),
      last_check: iso(Math.max(...alike.map(({ check }) => check.lastMs))),
    }));
  });
}

/** Whether this machine's collector is down. An outage of one elsewhere shows only as overdue results. */
async function isCollectorDown({ config }: ViewContext): Promise<boolean> {
  const status = await localStatus(config);
  return typeof status === 'object' && status.roles.includes('collector') && !status.collector;
}

export const probesNow: View<ProbesNow> = async (context, filters, signal) => {
  const { admin, config } = context;
  const toMs = probeRangeOf(config, filters).to.getTime();
  const when = { atMs: Math.min(Date.now(), toMs), lookBackMs: rememberedMs, toMs, signal };
  const is_now = toMs > when.atMs;
  const [journeys, checks, is_collector_down] = await Promise.all([
    latestJourneys(admin, config.monitor, when),
    latestChecks(admin, config.monitor, when),
    is_now && isCollectorDown(context),
  ]);
  const passed = is_collector_down ? 'unknown' : 'passing';
  const seen = groupsOf(journeys, ({ target, region, journey }) => [target, region, journey]).map((own) =>
    journeyState(own, passed),
  );
  const unseen = (config.monitor.regions ?? [])
    .filter((region) => !seen.some((row) => row.region === region && row.state !== 'idle'))
    .map((region): JourneyState => {
      const visits = seen.flatMap((row) => (row.region === region && row.last_visit) || []);
      const last_visit = visits.sort().at(-1) ?? null;
      return { target: null, region, journey: null, state: 'silent', last_visit, series: [], failing: [] };
    });
  const isChosen = (row: Partial<JourneyKey>): boolean =>
    (['target', 'region', 'journey'] as const).every(
      (key) => !filters[key] || !(key in row) || row[key] === filters[key],
    );
  return {
    at: iso(when.atMs),
    is_now,
    is_collector_down,
    rows: [...seen, ...unseen].filter(isChosen).sort(byState),
    certificates: siteCertificates(checks.filter(isChosen), when.atMs, passed).sort(byState),
  };
};
