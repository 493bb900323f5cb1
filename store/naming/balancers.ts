// Notices the edges that stand behind a balancer that ends TCP. Their round trip is the hop to that balancer, so it must
// not pass for the visitor's network.
import { readSql } from '../../model/sql.ts';
import { oneThread, type QueryOptions, type Store } from '../../model/store.ts';

/** One edge's visitors on one day, each with its quickest handshake. */
export interface PathSample {
  readonly clients: number;
  /** The upper quartile of the first round trip. */
  readonly hop_us: number;
  /** What is left of a handshake after that round trip: its lowest tenth, and its median. */
  readonly rest_us: readonly [number, number];
}

const fewestClients = 50;
const sampledRecords = 100_000;
const [pendingSql, sampleSql] = ['unjudged-paths', 'path-sample'].map((name) => readSql(import.meta, name));

/**
 * Whether the sample looks like a balancer's. A handshake goes all the way to the visitor, and TCP only to whatever
 * ends it. So a balancer shows as short round trips beside handshakes that all take longer, and typically far longer,
 * than a device's own work does.
 */
function isBehindBalancer({ hop_us: hop, rest_us: [low, median] }: PathSample): boolean {
  return hop < 15_000 && low >= 5000 && median >= Math.max(20_000, 3 * hop);
}

/** Judges each edge on these days, given in Unix seconds, whenever its records have grown by half. */
export async function noticeBalancers(store: Store, days: readonly number[], options: QueryOptions): Promise<void> {
  if (days.length === 0) return;
  const pending = await store.rows<{ edge: string; day: string; records: number }>(
    pendingSql!,
    { days },
    { ...options, settings: oneThread },
  );
  for (const { edge, day, records } of pending) {
    const parameters = { edge, day, one_in: Math.ceil(records / sampledRecords) };
    const [sample] = await store.rows<PathSample & { before: number }>(sampleSql!, parameters, options);
    // Until a day has enough visitors, the last finding stands.
    const found = sample!.clients >= fewestClients ? isBehindBalancer(sample!) : sample!.before > 0;
    await store.insert('edge_paths', [{ edge, day, records, is_behind_balancer: found }]);
  }
}

/** The edges that were behind a balancer when last seen, today or yesterday. */
export async function edgesBehindBalancers(store: Store, options: QueryOptions): Promise<string[]> {
  const rows = await store.rows<{ edge: string }>(
    `SELECT edge FROM edge_paths WHERE day >= toDate(now('UTC')) - 1
     GROUP BY edge HAVING argMax(is_behind_balancer, (day, records)) ORDER BY edge`,
    {},
    options,
  );
  return rows.map(({ edge }) => edge);
}

export function balancerWarning(edges: readonly string[]): string {
  const which = edges.length === 1 ? `Edge ${edges[0]} seems` : `Edge ${edges[0]} and ${edges.length - 1} more seem`;
  return (
    `${which} to be behind a balancer that ends TCP: the round trip is the hop to it, so visitors' networks are unknown. ` +
    "Speed is adjusted by clients' resumed handshakes and by the files under networks, and takes more clients."
  );
}
