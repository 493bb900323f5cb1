import { readSql } from '../../model/sql.ts';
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

export function readComparison(store: Store): Promise<ComparisonRow[]> {
  return store.rows<ComparisonRow>(readSql(import.meta, 'comparison'));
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
