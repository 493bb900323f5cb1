// A full handshake's net time: what is left once the network's part is taken out. That part must be one that the arm
// cannot influence, or the arm's effect would be taken out with it.
import { readSql } from '../../../model/sql.ts';
import { withParts } from '../../named.ts';

/**
 * The edges and days behind a balancer, as a scalar. It is worked out before the statement goes to the shards, which
 * lack the table.
 */
const balanced = '(SELECT groupArray(cityHash64(edge, day)) FROM edge_paths FINAL WHERE is_behind_balancer)';
const storedRows = {
  table: 'connections',
  /** The edge's TCP peer is the visitor, and not a balancer. `named_connections` says the same for its `network`. */
  hasRoundTrip: `(first_rtt_us IS NOT NULL
    AND transform(cityHash64(edge, toDate(time)), ${balanced}, ${balanced}, toUInt64(0)) = 0)`,
};

const [unevenTraits, expectedTimes] = ['uneven-traits', 'expected-times'].map((name) => readSql(import.meta, name));

/** A statement with its parts filled in and its comments removed, to go inside another. */
const filled = (sql: string, parts: Readonly<Record<string, string>>): string =>
  withParts(sql.replace(/^\s*--.*\n/gm, ''), parts);

interface NetTime {
  /** For the statement's WITH clause. */
  readonly scalars: string;
  /** Follows its table. */
  readonly join: string;
  /** In µs. */
  readonly value: string;
}

/**
 * The SQL for net times. `timed` selects the completed handshakes, and `client` is the key of a client in one arm of
 * one stage.
 */
export function netTime(timed: string, client: string, { table, hasRoundTrip } = storedRows): NetTime {
  const parts = {
    table,
    timed,
    client,
    has_round_trip: hasRoundTrip,
    uses_round_trip: `(${hasRoundTrip} AND NOT has(uneven, (stage, 'round trip')))`,
    negotiates_alike: "NOT has(uneven, (stage, 'negotiation'))",
  };
  // The time ends at the client's Finished, which is one round trip in TLS 1.2 and 1.3 alike.
  const trips = `(1 + (ifNull(hello_retry, false) AND ${parts.negotiates_alike}))`;
  return {
    scalars: `(${filled(unevenTraits!, parts)}) AS uneven`,
    join: `ANY LEFT JOIN (${filled(expectedTimes!, parts)}) AS expected ON ${client} = expected_client`,
    value: `assumeNotNull(handshake_us) - if(${parts.uses_round_trip}, toFloat64(assumeNotNull(first_rtt_us) * ${trips}), expected_us)`,
  };
}
