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

interface Grouping {
  /** The key of the first GROUP BY, which gathers the rows that agree in every column. A hash is quicker than their texts. */
  readonly combination: string;
  readonly columns: string;
  /** The grouping sets of the second GROUP BY, which adds the first one's rows up for every dimension at once. */
  readonly sets: string;
  readonly labels: string;
}

function grouping(dimensions: Dimensions, always: string): Grouping {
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
  const value = (own: readonly string[]): string => own.map(key).join(" || '\\x1f' || ") || "''";
  return {
    combination: `cityHash64(stage, ${['arm', ...columns].map((column) => `ifNull(cityHash64(${column}), 0)`).join(', ')})`,
    columns: ['arm', ...columns].map((column) => `ifNull(any(${column}), '') AS ${key(column)}`).join(', '),
    sets: `GROUPING SETS (${entries.map(([, own]) => `(${[always, ...own.map(key)].join(', ')})`).join(', ')})`,
    labels: `${choose((name) => `'${name}'`)} AS dimension, by_arm AS arm, ${choose((_, own) => value(own))} AS value`,
  };
}

/** The elements of `values` where `dense` is not zero. */
export const sparse = (values: string, dense: string): string => `arrayFilter((v, d) -> d > 0, ${values}, ${dense})`;

const countIn = (length: number, keys: string): string => `arrayReduce('countResample(0, ${length}, 1)', ${keys})`;
const byGroup = (dense: string): string => sparse(dense, 'per_group');
const groupTotals = `${byGroup(`range(${groupCount})`)} AS groups, ${byGroup('per_group')} AS totals`;

/** Connection ids are random, so a client's lowest are a random sample, and the same one at every build. */
function sampled(where: string, mostEach: string): string {
  const [client, draw] = ['cityHash64(stage, cityHash64(arm), client_id)', 'toUInt64(toUInt128(connection_id))'];
  const timed = `${where} AND ${comparable} AND outcome = 'ok' AND handshake_us IS NOT NULL`;
  return `
    named_connections ANY LEFT JOIN (
      SELECT ${client} AS busy_client,
        if(count() > ${mostEach}, 1, groupArraySorted(${handshakesPerClient})(${draw})[-1]) AS last_draw
      FROM connections FINAL WHERE ${timed} GROUP BY busy_client HAVING count() > ${handshakesPerClient}
    ) AS busy ON ${client} = busy_client
    WHERE ${timed} AND (last_draw = 0 OR ${draw} <= last_draw)`;
}

export const timingsFields =
  'arm, value, handshakes, clients, bins, counts, groups, totals, over_p50, over_p95, over_p99';

/** Gives `stage`, `dimension` and `timingsFields`. A client with more than `mostEach` handshakes has no weight. */
export function timingsSql(dimensions: Dimensions, where: string, mostEach = 'inf'): string {
  const { combination, columns, sets, labels } = grouping(dimensions, 'by_stage, by_arm, handshakes');
  const named = Object.entries(quantiles);
  // A lambda gets a copy of whatever it names for each element, so these are worked out beforehand.
  const thresholds = named.map(
    ([name, p]) =>
      `toUInt16(arrayCount(below -> below < ${p} * handshake_count, arrayCumSum(histogram))) AS bin_${name}`,
  );
  const over = named.map(
    ([name]) =>
      `${byGroup(countIn(groupCount, `arrayFilter((g, b) -> b > bin_${name}, each_group, each_bin)`))} AS over_${name}`,
  );
  return `
    SELECT stage, dimension, arm, value, handshakes, clients,
      ${sparse(`range(${binCount})`, 'histogram')} AS bins, ${sparse('histogram', 'histogram')} AS counts,
      ${groupTotals}, ${over.join(', ')}
    FROM (
      SELECT by_stage AS stage, ${labels}, handshakes, uniqExactArray(own_clients) AS clients,
        groupArrayArray(own_bins) AS each_bin, groupArrayArray(own_groups) AS each_group,
        sum(length(own_bins)) AS handshake_count, ${countIn(binCount, 'each_bin')} AS histogram,
        ${countIn(groupCount, 'each_group')} AS per_group, ${thresholds.join(', ')}
      FROM (
        SELECT any(stage) AS by_stage, ${columns}, ifNull(resumed = false, false) AS is_full,
          arrayDistinct(groupArray(client_id)) AS own_clients, groupArray(toUInt8(client_id % ${groupCount})) AS own_groups,
          groupArray(toUInt16(least(${binCount - 1}, floor(log(greatest(assumeNotNull(handshake_us), 1)) / ${logBinWidth})))) AS own_bins
        FROM ${sampled(where, mostEach)}
        GROUP BY ${combination}, is_full
      )
      ARRAY JOIN if(is_full, ['all', 'full'], ['all']) AS handshakes
      GROUP BY ${sets}
    )
    ORDER BY clients DESC LIMIT ${mostCells} BY stage, dimension`;
}

export const outcomesFields = `arm, value, clients, connections, failed_handshakes_connections, no_request_connections,
  failed_handshakes_clients, no_request_clients, unknown_resumption, family, failure_reason,
  groups, totals, failed_handshakes, no_request`;

const failed = "outcome = 'failed'";
const silent = "outcome = 'ok' AND NOT had_request";

/** Gives `dimension` and `outcomesFields`, for rows of one stage. `mostEach` is as for timings. */
export function outcomesSql(where: string, mostEach: string): string {
  const { combination, columns, sets, labels } = grouping(outcomeDimensions, 'by_arm');
  const those = (kind: number, values: string): string => `arrayFilter((v, k) -> k = ${kind}, ${values}, each_kind)`;
  const symptom = (name: string, kind: number): string => `
    countEqual(each_kind, ${kind}) AS ${name}_connections, arrayUniq(${those(kind, 'each_client')}) AS ${name}_clients,
    ${byGroup(`arrayReduce('sumResample(0, ${groupCount}, 1)', arrayMap(n -> (n <= ${mostEach}) / n, ${those(kind, 'each_total')}), ${those(kind, 'each_group')})`)} AS ${name}`;
  return `
    SELECT dimension, arm, value, arraySum(per_group) AS clients, length(each_client) AS connections, unknown_resumption,
      if(dimension = 'fingerprint', any_family, '') AS family, reasons[1] AS failure_reason,
      ${groupTotals}, ${symptom('failed_handshakes', 1)}, ${symptom('no_request', 2)}
    FROM (
      SELECT ${labels}, groupArrayArray(own_clients) AS each_client, groupArrayArray(own_kinds) AS each_kind,
        arrayMap(id -> toUInt8(id % ${groupCount}), each_client) AS each_group,
        -- A connection's place among its client's, counted from both ends, gives how many the client has.
        arrayEnumerateUniq(each_client) AS each_place,
        arrayMap((a, b) -> toUInt32(a + b - 1), each_place, arrayReverse(arrayEnumerateUniq(arrayReverse(each_client)))) AS each_total,
        ${countIn(groupCount, `arrayFilter((g, place, n) -> place = 1 AND n <= ${mostEach}, each_group, each_place, each_total)`)} AS per_group,
        sum(unknown) AS unknown_resumption, any(ja4_name) AS any_family, topKArray(1, 20)(own_reasons) AS reasons
      FROM (
        SELECT ${columns}, ifNull(any(ja4_family), '') AS ja4_name, countIf(outcome = 'ok' AND resumed IS NULL) AS unknown,
          groupArrayIf(toString(failure_reason), ${failed}) AS own_reasons,
          groupArray(client_id) AS own_clients, groupArray(multiIf(${failed}, 1, ${silent}, 2, 0)) AS own_kinds
        FROM named_connections
        WHERE ${where} AND ${comparable}
        GROUP BY ${combination}
      )
      GROUP BY ${sets}
    )
    WHERE clients > 0
    ORDER BY clients DESC LIMIT ${mostCells} BY dimension`;
}

/** Gives `dimension`, `arm`, `value` and the sketches of `verdict_clients`, for rows of one stage. */
export function clientsSql(where: string): string {
  const { combination, columns, sets, labels } = grouping({ overall: [], fingerprint: ['ja4'] }, 'by_arm');
  const sketch = (ids: string): string => `uniqCombinedMergeState(17)(${ids})`;
  return `
    SELECT ${labels}, ${sketch('own')} AS clients, ${sketch('own_failed')} AS failed_handshakes, ${sketch('own_silent')} AS no_request
    FROM (
      SELECT ${columns}, uniqCombinedState(17)(client_id) AS own, uniqCombinedStateIf(17)(client_id, ${failed}) AS own_failed,
        uniqCombinedStateIf(17)(client_id, ${silent}) AS own_silent
      FROM connections FINAL
      WHERE ${where} AND ${comparable}
      GROUP BY ${combination}
    )
    GROUP BY ${sets}
    ORDER BY finalizeAggregation(clients) DESC LIMIT ${mostCells} BY dimension`;
}
