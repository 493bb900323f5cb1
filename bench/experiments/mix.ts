// The kinds of connection that a site gets, from its store or from the user.
import { NoAnswerError } from '../../model/errors.ts';
import type { Store } from '../../model/store.ts';
import { findCode, groups } from '../../model/tls.ts';
import { readSql } from '../../model/sql.ts';
import { sqlTime } from '../../queries/scope.ts';
import { sum } from '../../queries/stats/clusters.ts';

export interface MixRow {
  readonly tls_version: string | null;
  readonly key_exchange: string | null;
  readonly resumed: boolean | null;
  readonly ecdsa_capable: boolean | null;
  readonly connections: number;
  readonly first_ms: number;
  readonly last_ms: number;
}

/** The connections with one TLS version and group. Its three numbers are shares of all connections. */
export interface MixClass {
  readonly version: '1.2' | '1.3';
  readonly group: string;
  readonly resumed: number;
  /** Full handshakes that could use ECDSA, and those that could not. */
  readonly capable: number;
  readonly rsa_only: number;
}

export interface Mix {
  readonly classes: readonly MixClass[];
  /** Null for a mix that the user gave. */
  readonly connections: number | null;
  /** Left out of the shares, since the edge could not tell whether they resumed or could use ECDSA. */
  readonly unknown_connections: number | null;
  readonly observed_rate: number | null;
}

export interface Assumed {
  readonly resumed?: number;
  readonly capable?: number;
}

/** A row's class. A version or group that the load generator lacks counts as the nearest one that it has. */
function classOf({ tls_version, key_exchange }: MixRow): Pick<MixClass, 'version' | 'group'> {
  const group = findCode(groups, key_exchange ?? '')?.name;
  return {
    version: tls_version === null || tls_version === '1.3' ? '1.3' : '1.2',
    group: group === 'P-521' ? 'P-384' : (group ?? 'X25519'),
  };
}

/** The mix in these rows. A share in `assumed` replaces the recorded one. */
export function mixOf(rows: readonly MixRow[], assumed: Assumed = {}): Mix {
  const classes = new Map<string, MixClass>();
  let known = 0;
  for (const row of rows) {
    const resumed = assumed.resumed ?? (row.resumed === null ? null : Number(row.resumed));
    const capable = assumed.capable ?? (row.ecdsa_capable === null ? null : Number(row.ecdsa_capable));
    if (resumed === null || (capable === null && resumed < 1)) continue;
    const { version, group } = classOf(row);
    const earlier = classes.get(version + group) ?? { version, group, resumed: 0, capable: 0, rsa_only: 0 };
    const full = row.connections * (1 - resumed);
    known += row.connections;
    classes.set(version + group, {
      ...earlier,
      resumed: earlier.resumed + row.connections * resumed,
      capable: earlier.capable + full * (capable ?? 0),
      rsa_only: earlier.rsa_only + full * (1 - (capable ?? 0)),
    });
  }
  const connections = sum(rows.map((row) => row.connections));
  if (known === 0) {
    throw new NoAnswerError(
      connections === 0
        ? 'the store has no completed handshake from a visitor in that time'
        : 'the edge recorded no resumption or capability for these handshakes, as it ran without its module',
      'Give the mix yourself, for example: --resumed 40 --capable 98 --rate 1000',
    );
  }
  const spanS = (Math.max(...rows.map((row) => row.last_ms)) - Math.min(...rows.map((row) => row.first_ms))) / 1000;
  return {
    classes: [...classes.values()].map((each) => ({
      ...each,
      resumed: each.resumed / known,
      capable: each.capable / known,
      rsa_only: each.rsa_only / known,
    })),
    connections,
    unknown_connections: connections - known,
    observed_rate: spanS >= 1 ? connections / spanS : null,
  };
}

export async function readMix(store: Store, from: Date, assumed: Assumed): Promise<Mix> {
  return mixOf(await store.rows<MixRow>(readSql(import.meta, 'mix'), { from: sqlTime(from) }), assumed);
}

/** The mix for shares that the user gave, with no store: TLS 1.3 on X25519 throughout. */
export function givenMix({ resumed, capable }: Required<Assumed>): Mix {
  const shares = { resumed, capable: (1 - resumed) * capable, rsa_only: (1 - resumed) * (1 - capable) };
  const classes = [{ version: '1.3', group: 'X25519', ...shares }] as const;
  return { classes, connections: null, unknown_connections: null, observed_rate: null };
}
