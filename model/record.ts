// The edge's record of a connection: one JSON line, which the store's view `connections_from_edge` turns into a row.

export const controlArm = 'control';
/** The arm of clients in `experiment.exclude`. They get control's certificates and enter no comparison. */
export const excludedArm = 'excluded';

/**
 * What becomes of a ClientHello in the arm that has the ECDSA certificate. It is known in every arm.
 * `steered` gets RSA from the edge, where Envoy alone would choose ECDSA and fail. `breaks` fails there and works in
 * control. `unserved` fails in both.
 */
export type EcdsaOutlook = 'ecdsa' | 'rsa' | 'steered' | 'breaks' | 'unserved';

/** A field that is unknown is left out. */
export interface EdgeRecord {
  readonly id: string;
  /** When the edge accepted the connection, in microseconds since 1970. */
  readonly time_us: number;
  readonly edge: string;
  readonly experiment: string;
  readonly source: 'visitor' | 'probe';
  readonly address: string;
  /** 0 while the edge serves no stage's split. Missing, like `arm`, if the client sent nothing. */
  readonly stage?: string;
  readonly arm?: string;
  /** Present if a whole ClientHello arrived. */
  readonly ja4?: string;
  readonly sni?: string;
  /** From the module's monotonic clock. */
  readonly handshake_us?: number;
  /** The part of `handshake_us` before the edge's first flight was written. */
  readonly edge_us?: number;
  /** Envoy's names for the version, the cipher and the group, with a space between them. */
  readonly tls?: string;
  /** Present if a request followed. */
  readonly http?: string;
  readonly user_agent?: string;
  /** BoringSSL's errors. */
  readonly error?: string;
  /** Why the edge closed the connection, if it did. */
  readonly closed?: string;
  /** Set where the edge closed the connection and Envoy gave the module no reason for `closed`. */
  readonly closed_by_edge?: boolean;
  /** The connection got control's certificates and TLS settings, since its client had just failed in its own arm. */
  readonly second_chance?: true;
  readonly resumed?: boolean;
  readonly cert_key?: string;
  readonly ecdsa_capable?: boolean;
  readonly ecdsa_outlook?: EcdsaOutlook;
  readonly hello_retry?: boolean;
  readonly bytes_sent?: number;
  readonly first_rtt_us?: number;
  readonly rtt_us?: number;
  readonly retransmits?: number;
}
