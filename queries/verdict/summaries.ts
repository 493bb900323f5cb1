// The SQL that reduces connections to cells. It is generated, since the same text serves any set of columns.
import { quantiles } from '../../model/verdict.ts';
import { groupCount } from '../stats/clusters.ts';
import { binCount, logBinWidth } from '../stats/histogram.ts';
import { handshakesPerClient } from '../stats/latency.ts';

/** A dimension's name, and the columns of `handshakes` that make its value. */
export type Dimensions = Readonly<Record<string, readonly string[]>>;

/** Between the parts of a value that has several columns. */
export const separator = '\x1f';

/** A completed handshake nearly always has a request, so timings may use what the User-Agent says. */
export const timingDimensions: Dimensions = {
  overall: [],
  client_family: ['client_family'],
  device: ['device'],
  network: ['network'],
  edge: ['edge'],
  os: ['os'],
  country: ['country'],
  'client_family,network': ['client_family', 'network'],
};

/** A client that breaks sends no User-Agent, so outcomes use only what is known before the certificate is sent. */
export const outcomeDimensions: Dimensions = {
  overall: [],
  client_family: ['ja4_family'],
  device: ['ja4_device'],
  network: ['network'],
  edge: ['edge'],
  fingerprint: ['ja4'],
};

/** A scanner can make up a fingerprint for each connection. */
const mostCells = 4000;

/** What never enters a comparison. The views in the rollups' migration say the same. */
export const comparable = "arm NOT IN ('', 'excluded') AND outcome != 'not_tls'";

const columnsOf = (dimensions: Dimensions): string[] => [...new Set(Object.values(dimensions).flat())];

/** GROUPING SETS for every dimension at once, and the expressions that tell each row's dimension and value. */
function grouping(dimensions: Dimensions, always: string): { keys: string; sets: string; labels: string } {
  const columns = columnsOf(dimensions);
  const entries = Object.entries(dimensions);
  const key = (column: string): string => `by_${column}`;
  // GROUPING has a bit for each column, set where the row's grouping set leaves it out.
  const mask = (own: readonly string[]): number =>
    columns.reduce((bits, column) => 2 * bits + +!own.includes(column), 0);
  const choose = (of: (name: string, own: readonly string[]) => string): string =>
    entries.length === 1
      ? of(...entries[0]!)
      : `CASE GROUPING(${columns.map(key).join(', ')})
         ${entries.map(([name, own]) => `WHEN ${mask(own)} THEN ${of(name, own)}`).join(' ')} ELSE '' END`;
  const value = (own: readonly string[]): string =>
    own.map((column) => `toString(${key(column)})`).join(" || '\\x1f' || ") || "''";
  return {
    keys: columns.map((column) => `ifNull(${column}, '') AS ${key(column)}, `).join(''),
    sets: `GROUPING SETS (${entries.map(([, own]) => `(${[always, ...own.map(key)].join(', ')})`).join(', ')})`,
    labels: `${choose((name) => `'${name}'`)} AS dimension, ${choose((_, own) => value(own))} AS value`,
  };
}

export const byGroup = `Resample(0, ${groupCount}, 1)`;
export const byBin = `Resample(0, ${binCount}, 1)`;

/** The elements of `values` where `dense` is not zero. */
export const sparse = (values: string, dense: string): string => `arrayFilter((v, d) -> d > 0, ${values}, ${dense})`;

export const timingsFields =
  'arm, value, handshakes, clients, bins, counts, groups, totals, over_p50, over_p95, over_p99';

/** Gives `stage`, `dimension` and `timingsFields`. */
export function timingsSql(dimensions: Dimensions, where: string): string {
  const { keys, sets, labels } = grouping(dimensions, 'stage, arm, full_only');
  const over = Object.entries(quantiles).map(([name, p]) => {
    const threshold = `arrayFirstIndex(below -> below >= ${p} * sampled, arrayCumSum(histogram)) - 1`;
    // Bound beforehand: a lambda would work it out again, with a copy of the histogram, for each handshake.
    return {
      threshold: `toUInt16(${threshold}) AS bin_${name}`,
      counts: `${sparse(`arrayReduce('sum${byGroup}', arrayMap(b -> b > bin_${name}, each_bin), each_group)`, 'per_group')} AS over_${name}`,
    };
  });
  return `
    SELECT stage, dimension, arm, value, if(full_only = 1, 'full', 'all') AS handshakes, clients,
      ${sparse(`range(${binCount})`, 'histogram')} AS bins, ${sparse('histogram', 'histogram')} AS counts,
      ${sparse(`range(${groupCount})`, 'per_group')} AS groups, ${sparse('per_group', 'per_group')} AS totals,
      ${over.map(({ counts }) => counts).join(', ')}
    FROM (
      SELECT stage, arm, full_only, ${labels}, uniqExact(client_id) AS clients, count() AS sampled,
        count${byBin}(bin) AS histogram, count${byGroup}(client_group) AS per_group,
        groupArray(bin) AS each_bin, groupArray(client_group) AS each_group,
        ${over.map(({ threshold }) => threshold).join(', ')}
      FROM (
        SELECT stage, arm, client_id, ${keys} ifNull(resumed = false, false) AS is_full,
          toUInt8(client_id % ${groupCount}) AS client_group,
          toUInt16(least(${binCount - 1}, floor(log(greatest(assumeNotNull(handshake_us), 1)) / ${logBinWidth}))) AS bin
        FROM named_connections
        WHERE ${where} AND ${comparable} AND outcome = 'ok' AND handshake_us IS NOT NULL
        -- Connection ids are random, so this is a random sample, and the same one at every build.
        ORDER BY connection_id
        LIMIT ${handshakesPerClient} BY stage, arm, client_id
      )
      ARRAY JOIN range(toUInt8(1 + is_full)) AS full_only
      GROUP BY ${sets}
    )
    ORDER BY clients DESC LIMIT ${mostCells} BY stage, dimension`;
}

export const outcomesFields = `arm, value, clients, connections, failed_handshakes_connections, no_request_connections,
  failed_handshakes_clients, no_request_clients, unknown_resumption, family, failure_reason,
  groups, totals, failed_handshakes, no_request`;

const failed = "outcome = 'failed'";
const silent = "outcome = 'ok' AND NOT had_request";

/** Gives `dimension` and `outcomesFields`, for rows of one stage. */
export function outcomesSql(where: string): string {
  const { keys, sets, labels } = grouping(outcomeDimensions, 'arm, client_id');
  return `
    SELECT dimension, arm, value, clients, connections, failed_handshakes_connections, no_request_connections,
      failed_handshakes_clients, no_request_clients, unknown_resumption,
      if(dimension = 'fingerprint', any_family, '') AS family, reasons[1] AS failure_reason,
      ${sparse(`range(${groupCount})`, 'per_group')} AS groups, ${sparse('per_group', 'per_group')} AS totals,
      ${sparse('failed_shares', 'per_group')} AS failed_handshakes, ${sparse('silent_shares', 'per_group')} AS no_request
    FROM (
      WITH client_id % ${groupCount} AS client_group
      SELECT dimension, arm, value, count() AS clients, sum(own) AS connections,
        sum(own_failed) AS failed_handshakes_connections, sum(own_silent) AS no_request_connections,
        countIf(own_failed > 0) AS failed_handshakes_clients, countIf(own_silent > 0) AS no_request_clients,
        sum(own_unknown) AS unknown_resumption, any(own_family) AS any_family,
        topKIf(1, 20)(own_reason, own_reason != '') AS reasons,
        count${byGroup}(client_group) AS per_group,
        sum${byGroup}(own_failed / own, client_group) AS failed_shares,
        sum${byGroup}(own_silent / own, client_group) AS silent_shares
      FROM (
        SELECT arm, client_id, ${labels}, sum(n) AS own, sum(n_failed) AS own_failed, sum(n_silent) AS own_silent,
          sum(n_unknown) AS own_unknown, any(ja4_name) AS own_family, anyIf(reason, n_failed > 0) AS own_reason
        FROM (
          SELECT arm, client_id, ${keys} count() AS n, countIf(${failed}) AS n_failed, countIf(${silent}) AS n_silent,
            countIf(outcome = 'ok' AND resumed IS NULL) AS n_unknown, ifNull(any(ja4_family), '') AS ja4_name,
            ifNull(anyIf(failure_reason, ${failed}), '') AS reason
          FROM named_connections
          WHERE ${where} AND ${comparable}
          GROUP BY ALL
        )
        GROUP BY ${sets}
      )
      GROUP BY dimension, arm, value
    )
    ORDER BY clients DESC LIMIT ${mostCells} BY dimension`;
}

/** Gives `dimension`, `value`, `arm` and the sketches of `verdict_clients`, for rows of one stage. */
export function clientsSql(where: string): string {
  const { keys, sets, labels } = grouping({ overall: [], fingerprint: ['ja4'] }, 'arm');
  return `
    SELECT ${labels}, arm, uniqCombinedState(17)(client_id) AS clients,
      uniqCombinedStateIf(17)(client_id, is_failed) AS failed_handshakes,
      uniqCombinedStateIf(17)(client_id, is_silent) AS no_request
    FROM (
      SELECT arm, client_id, ${keys} ${failed} AS is_failed, ${silent} AS is_silent
      FROM named_connections
      WHERE ${where} AND ${comparable}
    )
    GROUP BY ${sets}
    ORDER BY uniqCombined(12)(client_id) DESC LIMIT ${mostCells} BY dimension`;
}
