// What the store knows about every region and edge, so that Prometheus need reach only the web app.
import type { MonitorConfig } from '../../model/config/monitor.ts';
import type { QueryOptions, Store } from '../../model/store.ts';
import { type Labels, type Sample, sample } from './scrape.ts';
import { handshakeLabel, recentMinutes } from './visit-metrics.ts';

const series = 'region, target, journey, browser, network, device, arm';
/** A success from a clock that is hours ahead must not stand for the latest. */
const notAhead = 'time <= now() + INTERVAL 5 MINUTE';
const recent = `time >= now() - INTERVAL ${recentMinutes} MINUTE AND ${notAhead}`;
/** Agents choose their own labels, and each combination costs Prometheus a series. */
const limit = 'LIMIT 2000';

// Five-minute slots tell an agent from a run of `probe --once`.
const regionsSql = `
SELECT region, toUnixTimestamp(max(time)) AS seen, uniqExact(toStartOfFiveMinutes(time)) AS slots
FROM pages WHERE source = 'probe' AND region IS NOT NULL AND time >= now() - INTERVAL 1 DAY AND ${notAhead}
GROUP BY region ORDER BY slots DESC ${limit}`;

const journeysSql = `
SELECT ${series}, argMax(succeeded, ended) AS success
FROM (
    SELECT ${series}, min(ok) AS succeeded, max(time) AS ended
    FROM page_loads WHERE source = 'probe' AND ${recent} GROUP BY ${series}, visit_id
)
GROUP BY ALL ORDER BY success ${limit}`;

const pageTlsSql = `
SELECT ${series}, intended_resumed AS resumed, quantileExactInclusive(0.5)(tls_us) / 1e6 AS seconds
FROM page_loads WHERE source = 'probe' AND tls_us IS NOT NULL AND ${recent}
GROUP BY ALL ${limit}`;

const connectionsSql = `
SELECT arm, toString(outcome) AS result, resumed, count() AS connections,
    quantileExactInclusive(0.5)(handshake_us) / 1e6 AS median, quantileExactInclusive(0.95)(handshake_us) / 1e6 AS p95
FROM connections FINAL WHERE source = 'visitor' AND ${recent}
GROUP BY ALL ${limit}`;

const edgesSql = `
SELECT edge, toUnixTimestamp(max(time)) AS seen
FROM events WHERE type = 'heartbeat' AND time >= now() - INTERVAL 1 DAY AND ${notAhead}
GROUP BY edge ${limit}`;

const slotsOfAnAgent = 6;

export async function regionSamples(
  admin: Store,
  { regions }: MonitorConfig,
  options: QueryOptions,
): Promise<Sample[]> {
  const seen = await admin.rows<{ region: string; seen: number; slots: number }>(regionsSql, {}, options);
  const expected = regions ?? seen.filter(({ slots }) => slots >= slotsOfAnAgent).map(({ region }) => region);
  type Row<Rest> = Rest & { readonly region: string };
  const journeys = await admin.rows<Row<{ success: boolean }>>(journeysSql, {}, options);
  const tls = await admin.rows<Row<{ resumed: boolean | null; seconds: number }>>(pageTlsSql, {}, options);
  return [
    ...seen.map(({ region, seen }) => sample('firstflight_region_last_seen_timestamp_seconds', { region }, seen)),
    ...expected.map((region) => sample('firstflight_region_expected', { region }, 1)),
    ...journeys.map(({ success, ...labels }) => sample('probe_success', { ...labels, probe: 'journey' }, success)),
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

export async function visitorSamples(admin: Store, options: QueryOptions): Promise<Sample[]> {
  const rows = await admin.rows<ConnectionRow>(connectionsSql, {}, options);
  const edges = await admin.rows<{ edge: string; seen: number }>(edgesSql, {}, options);
  return [
    ...rows.flatMap(({ arm, result, resumed, connections, median, p95 }) => {
      const labels: Labels = { arm, handshake: handshakeLabel(resumed) };
      return [
        sample('firstflight_recent_connections', { ...labels, outcome: result }, connections),
        sample('firstflight_handshake_median_seconds', labels, median),
        sample('firstflight_handshake_p95_seconds', labels, p95),
      ];
    }),
    ...edges.map(({ edge, seen }) => sample('firstflight_edge_last_seen_timestamp_seconds', { edge }, seen)),
  ];
}
