// What the store knows about every region and edge, so that Prometheus need reach only the web app.
import type { MonitorConfig } from '../../model/config/monitor.ts';
import { readSql } from '../../model/sql.ts';
import type { QueryOptions, Store } from '../../model/store.ts';
import type { EdgeVitals } from '../../model/vitals.ts';
import { certificateSamples } from './certificate-metrics.ts';
import { clockSlackMs, latestChecks, type LatestJourney, latestJourneys } from './latest.ts';
import { type Labels, type Sample, sample } from './scrape.ts';
import { handshakeLabel, recentMinutes } from './visit-metrics.ts';

/** Agents choose their own labels, and each combination costs Prometheus a series. */
const mostSeries = 2000;

/**
 * Runs a statement of sql/. Each leaves out rows from the future: a success from a clock that is ahead must not count
 * as the latest.
 */
function ask<Row>(admin: Store, name: string, options: QueryOptions): Promise<Row[]> {
  return admin.rows<Row>(readSql(import.meta, `sql/${name}`), { minutes: recentMinutes, most: mostSeries }, options);
}

/** A region that has reported in this many five-minute slots has an agent, and not just a single run. */
const leastAgentSlots = 6;
/** An agent that ran for less time was a trial, and is not missed unless its region is in `monitor.regions`. */
const shortestLifeMs = leastAgentSlots * 300_000;

/** The result of each journey. If several agents share its labels, a failure of any of them counts. */
function journeySamples(journeys: readonly LatestJourney[]): Sample[] {
  // One failed single run raises no alert: whoever started it has seen the failure.
  const known = journeys.filter(({ isFailing, isRun, recent_runs, arrival }) =>
    isFailing ? !isRun || recent_runs > 1 : arrival === 'current',
  );
  const labelsOf = ({ region, target, journey, browser, network, device, arm }: LatestJourney): Labels => ({
    region,
    target,
    journey,
    browser,
    network,
    device,
    arm,
  });
  const worstFirst = known.toSorted((a, b) => Number(b.isFailing) - Number(a.isFailing));
  const alike = [...Map.groupBy(worstFirst, (one) => JSON.stringify(labelsOf(one))).values()];
  return alike.slice(0, mostSeries).flatMap(([worst]) => {
    const [labels, { isFailing, step }] = [labelsOf(worst!), worst!];
    return [
      sample('probe_success', { ...labels, probe: 'journey' }, !isFailing),
      sample('firstflight_journey_failed_step', { ...labels, step }, step && isFailing ? 1 : null),
    ];
  });
}

export async function regionSamples(admin: Store, config: MonitorConfig, options: QueryOptions): Promise<Sample[]> {
  const { regions } = config;
  const seen = await ask<{ region: string; seen: number; slots: number }>(admin, 'regions', options);
  const expected = regions ?? seen.filter(({ slots }) => slots >= leastAgentSlots).map(({ region }) => region);
  const when = { ...options, atMs: Date.now(), lookBackMs: 86_400_000, toMs: Date.now() + clockSlackMs };
  const journeys = await latestJourneys(admin, config, when);
  const checks = await latestChecks(admin, config, when);
  const missed = [
    ...journeys.map((one) => ({ one, labels: { probe: 'journey', journey: one.journey, browser: one.browser } })),
    ...checks.map((one) => ({ one, labels: { probe: 'certificate' } })),
  ].filter(({ one }) => one.arrival === 'silent' && (regions || one.lastMs - one.firstMs >= shortestLifeMs));
  const current = checks.filter(
    ({ arrival, isRun, recent_runs }) => arrival === 'current' && (!isRun || recent_runs > 1),
  );
  const tls = await ask<{ region: string; resumed: boolean | null; seconds: number }>(admin, 'page-tls', options);
  return [
    ...seen.map(({ region, seen }) => sample('firstflight_region_last_seen_timestamp_seconds', { region }, seen)),
    ...expected.map((region) => sample('firstflight_region_expected', { region }, 1)),
    ...journeySamples(journeys),
    ...certificateSamples(current.slice(0, mostSeries)),
    ...missed
      .slice(0, mostSeries)
      .map(({ one: { region, target }, labels }) =>
        sample('firstflight_probe_silent', { region, target, ...labels }, 1),
      ),
    ...tls.map(({ resumed, seconds, ...labels }) =>
      sample('firstflight_page_tls_median_seconds', { ...labels, handshake: handshakeLabel(resumed) }, seconds),
    ),
  ];
}

interface ConnectionRow {
  readonly arm: string | null;
  readonly result: string;
  readonly resumed: boolean | null;
  readonly connections: number;
  readonly median: number | null;
  readonly p95: number | null;
}

export function vitalSamples(edge: string, { upstream_failing, descriptors, withheld }: EdgeVitals): Sample[] {
  return [
    sample('firstflight_edge_upstream_failing', { edge }, upstream_failing),
    sample('firstflight_edge_descriptor_limit', { edge }, descriptors?.limit),
    sample('firstflight_edge_descriptors_needed', { edge }, descriptors?.needed),
    sample('firstflight_edge_withheld_arms', { edge }, withheld && Object.keys(withheld).length),
  ];
}

export async function visitorSamples(admin: Store, options: QueryOptions): Promise<Sample[]> {
  const rows = await ask<ConnectionRow>(admin, 'connections', options);
  const clients = await ask<{ arm: string | null; served: number; failed: number }>(admin, 'clients', options);
  const edges = await ask<{ edge: string; seen: number; said: string }>(admin, 'edges', options);
  return [
    ...rows.flatMap(({ arm, result, resumed, connections, median, p95 }) => {
      const labels: Labels = { arm, handshake: handshakeLabel(resumed) };
      return [
        sample('firstflight_recent_connections', { ...labels, outcome: result }, connections),
        sample('firstflight_handshake_median_seconds', labels, median),
        sample('firstflight_handshake_p95_seconds', labels, p95),
      ];
    }),
    ...clients.flatMap(({ arm, served, failed }) => [
      sample('firstflight_recent_clients', { arm, outcome: 'ok' }, served),
      sample('firstflight_recent_clients', { arm, outcome: 'failed' }, failed),
    ]),
    ...edges.map(({ edge, seen }) => sample('firstflight_edge_last_seen_timestamp_seconds', { edge }, seen)),
    ...edges.flatMap(({ edge, said }) => vitalSamples(edge, (JSON.parse(said || '{}') as EdgeVitals | null) ?? {})),
  ];
}
