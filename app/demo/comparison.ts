import type { Store } from '../../model/store.ts';
import { formatTable } from '../../infra/table.ts';

export interface ComparisonRow {
  readonly source: 'probe' | 'visitor';
  readonly client: string | null;
  readonly network: string | null;
  readonly arm: string;
  readonly full: number;
  readonly p50_us: number | null;
  readonly p95_us: number | null;
  readonly resumed: number;
}

/** A probe is placed by the link that it was given, since a measured RTT could straddle two classes. */
const query = `
SELECT
    h.source AS source,
    h.client_family AS client,
    if(h.source = 'probe', p.link, 'loopback') AS network,
    h.arm AS arm,
    countIf(h.resumed IS DISTINCT FROM true) AS full,
    quantileExactInclusiveOrNullIf(0.5)(h.handshake_us, h.resumed IS DISTINCT FROM true) AS p50_us,
    quantileExactInclusiveOrNullIf(0.95)(h.handshake_us, h.resumed IS DISTINCT FROM true) AS p95_us,
    countIf(h.resumed) AS resumed
FROM handshakes AS h
LEFT JOIN (
    SELECT connection_id, any(if(network_emulated, concat(region, ' (', page_loads.network, ')'), 'loopback')) AS link
    FROM page_loads WHERE source = 'probe' GROUP BY connection_id
) AS p ON p.connection_id = h.connection_id
WHERE h.outcome = 'ok' AND (h.source = 'visitor' OR p.link != '')
GROUP BY source, client, network, arm
ORDER BY source, client, network, arm`;

export function readComparison(store: Store): Promise<ComparisonRow[]> {
  return store.rows<ComparisonRow>(query);
}

const milliseconds = (us: number | null): string | null => (us === null ? null : (us / 1000).toFixed(2));
const titles = { probe: 'Real browsers, on emulated networks where one is named', visitor: 'Simulated visitors' };

export function formatComparison(rows: readonly ComparisonRow[]): string {
  const tables = [...Map.groupBy(rows, ({ source }) => source)].map(([source, group]) => {
    const cells = group.map((row) => [
      row.client,
      row.network,
      row.arm,
      row.full,
      milliseconds(row.p50_us),
      milliseconds(row.p95_us),
      row.resumed,
    ]);
    return `${titles[source]}:\n${formatTable(['client', 'network', 'arm', 'full', 'p50 ms', 'p95 ms', 'resumed'], cells)}`;
  });
  return [
    'Time of full handshakes at the edge, from ClickHouse. Control serves RSA; treatment prefers ECDSA.',
    ...tables,
    'These are plain quantiles, and with few handshakes p95 is close to the slowest. The verdict has intervals.',
  ].join('\n\n');
}
