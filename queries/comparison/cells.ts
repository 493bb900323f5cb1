// Reads cells from the rollups, each stage's spans added up.
import type { QueryOptions, Store } from '../../model/store.ts';
import { groupCount } from '../stats/clusters.ts';
import { binCount } from '../stats/histogram.ts';
import type { ArmCell, OutcomesCell, TimingsCell } from './evidence.ts';
import { fewestClientsPerFingerprint, withLiveCells } from './live.ts';
import type { Span } from '../rollups/spans.ts';
import {
  mostValues,
  outcomeDimensions,
  outcomesSql,
  overallDimension,
  type SpanSummary,
  sparse,
  timingDimensions,
  timingsSql,
} from '../rollups/summaries.ts';
import type { Dimensions } from '../rollups/summaries/grouping.ts';
import type { SpanView } from '../rollups/view.ts';

/** One thread: a second would add a third to the CPU time, and a verdict has other statements to run beside these. */
const readSettings = { max_block_size: 1024, max_threads: 1 };

const spanParameters = (experiment: string, spans: readonly Span[]): Record<string, unknown> => ({
  experiment,
  stages: spans.map(({ stage }) => stage),
  starts: spans.map(({ starts }) => starts),
  ends: spans.map(({ ends }) => ends),
});

const inSpans = `experiment = {experiment:String} AND stage IN {stages:Array(UInt64)}
  AND has(arrayZip({stages:Array(UInt64)}, {starts:Array(UInt32)}, {ends:Array(UInt32)}), (stage, starts, ends))`;

/**
 * A subquery for the spans' rows, in small blocks. A row holds a whole span, so the usual 65,000 would fill the memory.
 */
const rowsOf = (table: string, columns: string): string => `(
  SELECT stage, dimension, ${columns} FROM ${table} FINAL
  WHERE ${inSpans} AND dimension IN {dimensions:Array(String)} SETTINGS max_block_size = 16)`;

/**
 * Whether the value of the cell `c` is among its dimension's commonest. Each span has few values, but in a flood of
 * made-up names each has others.
 */
function isCommon(table: string, dimensions: Dimensions): string {
  if (Object.values(dimensions).every((columns) => columns.length === 0)) return 'true';
  const [names, limits] = [Object.keys(dimensions), Object.values(dimensions).map(mostValues)];
  return `(dimension, c.value) IN (
    SELECT dimension, common FROM ${rowsOf(table, 'cells.value AS named, cells.clients AS counted')}
    ARRAY JOIN named AS common, counted AS seen
    GROUP BY dimension, common HAVING dimension != 'fingerprint' OR sum(seen) >= ${fewestClientsPerFingerprint}
    QUALIFY row_number() OVER (PARTITION BY dimension ORDER BY sum(seen) DESC, common)
      <= transform(toString(dimension), ['${names.join("', '")}'], [${limits.join()}], 0))`;
}

/** Adds up sparse arrays. */
const added = (values: string, keys: string, length: number): string =>
  `sumResampleArray(0, ${length}, 1)(${values}, c.${keys})`;

const byGroups = (fields: readonly string[]): string => `
  ${sparse(`range(${groupCount})`, `${added('c.totals', 'groups', groupCount)} AS per_group`)} AS groups,
  ${['totals', ...fields].map((field) => `${sparse(added(`c.${field}`, 'groups', groupCount), 'per_group')} AS ${field}`).join(', ')}`;

const mergedTimings = (dimensions: Dimensions): string => `
  SELECT stage, dimension, c.arm AS arm, c.value AS value, c.handshakes AS handshakes, sum(c.clients) AS clients,
    ${sparse(`range(${binCount})`, `${added('c.counts', 'bins', binCount)} AS histogram`)} AS bins,
    ${sparse('histogram', 'histogram')} AS counts,
    ${byGroups(['over_p50', 'over_p95', 'over_p99'])}
  FROM ${rowsOf('verdict_timings', 'cells')} ARRAY JOIN cells AS c
  WHERE ${isCommon('verdict_timings', dimensions)}
  GROUP BY stage, dimension, arm, value, handshakes`;

/** The cells of one dimension. */
export async function readStoredTimings(
  store: Store,
  experiment: string,
  spans: readonly Span[],
  dimension: string,
  options: QueryOptions,
): Promise<TimingsCell[]> {
  const parameters = { ...spanParameters(experiment, spans), dimensions: [dimension] };
  return spans.length > 0 ? store.rows(mergedTimings(timingDimensions), parameters, options) : [];
}

/** The dimensions that a verdict reads. The others serve the named queries. */
const judgedDimensions = Object.fromEntries(
  ['overall', 'client_family', 'device', 'network', 'edge'].map((name) => [name, timingDimensions[name]!]),
);

/** Makes a reader of cells. `merged` adds up the stored ones, and `summary` makes those of one span from raw rows. */
function reader<Cell extends ArmCell>(
  merged: (dimensions: Dimensions) => string,
  summary: SpanSummary['sql'],
  all: Dimensions,
) {
  return async (
    store: Store,
    experiment: string,
    view: Pick<SpanView, 'stored' | 'live'>,
    overallOnly: boolean,
    options: QueryOptions,
  ): Promise<readonly Cell[]> => {
    const dimensions = overallOnly ? overallDimension : all;
    const parameters = { ...spanParameters(experiment, view.stored), dimensions: Object.keys(dimensions) };
    const stored =
      view.stored.length > 0
        ? await store.rows<Cell>(merged(dimensions), parameters, { ...options, settings: readSettings })
        : [];
    return withLiveCells(store, stored, view.live, dimensions, summary, options);
  };
}

export const readTimings = reader<TimingsCell>(mergedTimings, timingsSql, judgedDimensions);

const counters = [
  'clients',
  'connections',
  'failed_handshakes_connections',
  'no_request_connections',
  'failed_handshakes_clients',
  'no_request_clients',
  'unknown_resumption',
];

/**
 * Each field's value for summaries of format 0, which do not tell who is viable: all are, and all failures are
 * lock-outs.
 */
const viableFields = {
  viable: 'c.totals',
  locked_out: 'c.failed_handshakes',
  retried: 'arrayMap(group -> toFloat32(0), c.groups)',
  viable_no_request: 'c.no_request',
};

const mergedOutcomes = (dimensions: Dimensions): string => `
  SELECT stage, dimension, c.arm AS arm, c.value AS value,
    ${counters.map((field) => `sum(c.${field}) AS ${field}`).join(', ')},
    argMaxIf(c.family, build, c.family != '') AS family,
    argMax(c.failure_reason, c.failed_handshakes_clients) AS failure_reason,
    ${byGroups(['failed_handshakes', 'no_request'])},
    ${Object.entries(viableFields)
      .map(
        ([field, before]) =>
          `${sparse(added(`if(empty(c.viable), ${before}, c.${field})`, 'groups', groupCount), 'per_group')} AS ${field}`,
      )
      .join(', ')}
  FROM ${rowsOf('verdict_outcomes', 'build, cells')} ARRAY JOIN cells AS c
  WHERE ${isCommon('verdict_outcomes', dimensions)}
  GROUP BY stage, dimension, arm, value`;

export const readOutcomes = reader<OutcomesCell>(mergedOutcomes, outcomesSql, outcomeDimensions);
