// Reads cells from the rollups, each stage's spans added up.
import type { QueryOptions, Store } from '../../model/store.ts';
import { groupCount } from '../stats/clusters.ts';
import { binCount } from '../stats/histogram.ts';
import type { OutcomesCell, TimingsCell } from './evidence.ts';
import type { Span } from '../rollups/spans.ts';
import { sparse, timingsFields } from '../rollups/summaries.ts';

/** How many JA4s are compared one by one. Rarer ones still count overall, and in their family. */
const mostFingerprints = 1000;

/** A row holds a whole span, so blocks of the usual 65,000 rows would read the table into memory at once. */
export const readSettings = { max_block_size: 8, max_threads: 4 };

export const spanParameters = (experiment: string, spans: readonly Span[]): Record<string, unknown> => ({
  experiment,
  stages: spans.map(({ stage }) => stage),
  starts: spans.map(({ starts }) => starts),
});

const inSpans = `experiment = {experiment:String} AND stage IN {stages:Array(UInt64)}
  AND has(arrayZip({stages:Array(UInt64)}, {starts:Array(UInt32)}), (stage, starts))`;

/** Adds up sparse arrays. */
const added = (values: string, keys: string, length: number): string =>
  `sumResampleArray(0, ${length}, 1)(c.${values}, c.${keys})`;

const byGroups = (fields: readonly string[]): string => `
  ${sparse(`range(${groupCount})`, `${added('totals', 'groups', groupCount)} AS per_group`)} AS groups,
  ${['totals', ...fields].map((field) => `${sparse(added(field, 'groups', groupCount), 'per_group')} AS ${field}`).join(', ')}`;

/** Takes `spanParameters` and `dimensions`. */
export const storedTimings = `
  SELECT stage, dimension, ${timingsFields.replace(/\w+/g, 'cell.$& AS $&')}
  FROM verdict_timings FINAL ARRAY JOIN cells AS cell
  WHERE ${inSpans} AND dimension IN {dimensions:Array(String)}`;

/** `cells` has the columns of `storedTimings`. */
export function mergedTimings(cells: string): string {
  return `
    SELECT stage, dimension, arm, value, handshakes, sum(c.clients) AS clients,
      ${sparse(`range(${binCount})`, `${added('counts', 'bins', binCount)} AS histogram`)} AS bins,
      ${sparse('histogram', 'histogram')} AS counts,
      ${byGroups(['over_p50', 'over_p95', 'over_p99'])}
    FROM (${cells}) AS c
    GROUP BY stage, dimension, arm, value, handshakes`;
}

export function readTimings(
  store: Store,
  experiment: string,
  spans: readonly Span[],
  options: QueryOptions,
): Promise<TimingsCell[]> {
  const dimensions = ['overall', 'client_family', 'device', 'network', 'edge'];
  const parameters = { ...spanParameters(experiment, spans), dimensions };
  return store.rows(mergedTimings(storedTimings), parameters, { ...options, settings: readSettings });
}

const counters = [
  'clients',
  'connections',
  'failed_handshakes_connections',
  'no_request_connections',
  'failed_handshakes_clients',
  'no_request_clients',
  'unknown_resumption',
];

const commonCells = `(dimension != 'fingerprint' OR c.value IN (
    SELECT f.value FROM verdict_outcomes FINAL ARRAY JOIN cells AS f
    WHERE ${inSpans} AND dimension = 'fingerprint'
    GROUP BY f.value HAVING sum(f.clients) > 2 ORDER BY sum(f.clients) DESC, f.value LIMIT ${mostFingerprints}
  ))`;

const mergedOutcomes = (cells: string): string => `
  SELECT stage, dimension, c.arm AS arm, c.value AS value,
    ${counters.map((field) => `sum(c.${field}) AS ${field}`).join(', ')},
    argMaxIf(c.family, build, c.family != '') AS family,
    argMax(c.failure_reason, c.failed_handshakes_clients) AS failure_reason,
    ${byGroups(['failed_handshakes', 'no_request'])}
  FROM verdict_outcomes FINAL ARRAY JOIN cells AS c
  WHERE ${inSpans} AND ${cells}
  GROUP BY stage, dimension, arm, value`;

export function readOutcomes(
  store: Store,
  experiment: string,
  spans: readonly Span[],
  overallOnly: boolean,
  options: QueryOptions,
): Promise<OutcomesCell[]> {
  const sql = mergedOutcomes(overallOnly ? "dimension = 'overall'" : commonCells);
  return store.rows(sql, spanParameters(experiment, spans), { ...options, settings: readSettings });
}
