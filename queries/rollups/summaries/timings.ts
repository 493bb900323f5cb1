// The SQL that reduces completed handshakes to histograms, and to counts by group of clients.
import { quantiles } from '../../../model/verdict.ts';
import { groupCount } from '../../stats/clusters.ts';
import { binCount, logBinWidth, netBins } from '../../stats/histogram.ts';
import { handshakesPerClient } from '../../stats/latency.ts';
import { byGroup, countIn, type Dimensions, grouping, groupTotals, inOwnArm, sparse } from './grouping.ts';
import { netTime } from './net-time.ts';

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

export const timingsFields =
  'arm, value, handshakes, clients, bins, counts, groups, totals, over_p50, over_p95, over_p99';

/** A client in one arm of one stage. */
export const clientKey = 'cityHash64(stage, cityHash64(arm), client_id)';
/**
 * The random number by which a client's handshakes are sampled. Connection ids are random, so the lowest are a fair
 * sample, and the same one at every build.
 */
export const sampleDraw = 'toUInt64(toUInt128(connection_id))';

/** Joins the highest draw that is sampled, for the clients that have more handshakes than a sample. */
export const busyClients = (table: string, timed: string, mostEach: string): string => `
  ANY LEFT JOIN (
    SELECT ${clientKey} AS busy_client,
      if(count() > ${mostEach}, 1, groupArraySorted(${handshakesPerClient})(${sampleDraw})[-1]) AS last_draw
    FROM ${table} WHERE ${timed} GROUP BY busy_client HAVING count() > ${handshakesPerClient}
  ) AS busy ON ${clientKey} = busy_client`;

const inBins = (place: string): string => `toUInt16(greatest(0, least(${binCount - 1}, floor(${place}))))`;

/** Gives `stage`, `dimension` and `timingsFields`. A client with more than `mostEach` handshakes has no weight. */
export function timingsSql(dimensions: Dimensions, where: string, mostEach = 'inf'): string {
  const timed = `${where} AND ${inOwnArm} AND outcome = 'ok' AND handshake_us IS NOT NULL`;
  const { combination, columns, sets, labels } = grouping(dimensions, 'by_stage, by_arm, handshakes', timed);
  const net = netTime(timed, clientKey);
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
      SELECT by_stage AS stage, ${labels}, handshakes, uniqExactArrayIf(own_clients, handshakes != 'net') AS clients,
        groupArrayArray(if(handshakes = 'net', net_bins, own_bins)) AS each_bin, groupArrayArray(own_groups) AS each_group,
        sum(length(own_bins)) AS handshake_count, ${countIn(binCount, 'each_bin')} AS histogram,
        ${countIn(groupCount, 'each_group')} AS per_group, ${thresholds.join(', ')}
      FROM (
        WITH ${net.scalars}
        SELECT any(stage) AS by_stage, ${columns}, ifNull(resumed = false, false) AS is_full,
          arrayDistinct(groupArray(client_id)) AS own_clients, groupArray(toUInt8(client_id % ${groupCount})) AS own_groups,
          groupArray(${inBins(`log(greatest(assumeNotNull(handshake_us), 1)) / ${logBinWidth}`)}) AS own_bins,
          groupArray(${inBins(`${netBins.zero} + asinh((${net.value}) / ${netBins.unitUs}) / ${netBins.width}`)}) AS net_bins
        FROM named_connections ${busyClients('connections FINAL', timed, mostEach)} ${net.join}
        WHERE ${timed} AND (last_draw = 0 OR ${sampleDraw} <= last_draw)
        GROUP BY ${combination}, is_full
      )
      ARRAY JOIN if(is_full, ['all', 'full', 'net'], ['all']) AS handshakes
      GROUP BY ${sets}
    )`;
}
