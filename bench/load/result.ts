import { X509Certificate } from 'node:crypto';
import { keyTypeOf } from '../../certs/key-types.ts';
import type { Histogram } from './histogram.ts';

/** `client` is this machine running out of ports or descriptors; `certificate` is our rejection, `alert` the server's. */
export type ErrorKind =
  | 'refused'
  | 'reset'
  | 'closed'
  | 'timeout'
  | 'unreachable'
  | 'socket'
  | 'client'
  | 'certificate'
  | 'alert'
  | 'tls'
  | 'http';

export interface Negotiated {
  readonly version: string;
  readonly cipher: string;
  /** Null with RSA key transport. */
  readonly group: string | null;
  /** The key of the certificate that arrived: `RSA-2048`, `ECDSA-P256`, `ML-DSA-44`. */
  readonly key: string | null;
  /** The size of each certificate that arrived. */
  readonly chain_bytes: readonly number[];
  readonly count: number;
}

export interface Sample {
  /** `address:port`. */
  readonly source: string | null;
  readonly start_us: number;
  readonly handshake_us: number | null;
  readonly first_response_us: number | null;
  readonly resumed: boolean | null;
  readonly error: ErrorKind | null;
}

/** What the program prints. Nothing but `priming_connections` includes the priming connections. */
export interface Report {
  readonly stopped_by: 'count' | 'time' | 'signal';
  readonly elapsed_us: number;
  /** Full handshakes made before the clock started, to collect tickets. Each sends the plan's requests. 0 without reuse. */
  readonly priming_connections: number;
  /** Attempts: `completed` plus every error. */
  readonly connections: number;
  readonly completed: number;
  /** Open loop: due before the end, but still waiting for a free slot. */
  readonly unstarted: number;
  readonly errors: Partial<Record<ErrorKind, { readonly count: number; readonly example: string }>>;

  readonly full_handshakes: number;
  readonly resumed_handshakes: number;
  readonly sessions_offered: number;
  readonly hello_retries: number;
  readonly negotiated: readonly (readonly [Omit<Negotiated, 'key' | 'count'> & { leaf: number[] }, number])[];

  readonly requests: number;
  readonly responses: number;
  readonly statuses: Readonly<Record<string, number>>;
  readonly body_bytes: number;
  /** TCP payload. */
  readonly bytes_sent: number;
  readonly bytes_received: number;
  /** Received until the client had finished, summed over those handshakes. */
  readonly full_handshake_bytes: number;
  readonly resumed_handshake_bytes: number;

  readonly client_cpu_us: number;
  /** The time that the client was ready to run and had no core. */
  readonly client_wait_us: number | null;
  /** Null without `serverPids`, or if one of them ended. */
  readonly server_cpu_us: number | null;

  /** Open loop: scheduled start → actual start. */
  readonly start_delay_us: Histogram;
  readonly connect_us: Histogram;
  /** ClientHello sent → the client has finished. */
  readonly full_handshake_us: Histogram;
  readonly resumed_handshake_us: Histogram;
  /** Scheduled start → first byte of the first response, for completed connections. */
  readonly first_response_us: Histogram;
  /** Scheduled start → last byte of the last response. */
  readonly fetch_us: Histogram;
  readonly samples: readonly Sample[];
}

export interface LoadResult extends Omit<Report, 'negotiated'> {
  /** What the full handshakes agreed on. */
  readonly negotiated: readonly Negotiated[];
  /** Completed connections. */
  readonly fetches_per_s: number;
  /** The rate is the client's limit, not the server's. */
  readonly client_limited: boolean;
  readonly warnings: readonly string[];
}

/** Names a certificate's key as the `cert_key` column does. Null if this Node cannot read it. */
export function keyOf(certificate: Uint8Array | string): string | null {
  try {
    const { publicKey } = new X509Certificate(certificate);
    return publicKey.asymmetricKeyType === undefined ? null : keyTypeOf(publicKey);
  } catch {
    return null;
  }
}

const percent = (share: number): string => `${Math.round(share * 100)}%`;

export function interpret(report: Report, plan: { threads: number; reuse: number }): LoadResult {
  const clientUs = report.elapsed_us * plan.threads;
  const busy = report.client_cpu_us / clientUs;
  const waiting = (report.client_wait_us ?? 0) / clientUs;
  const clientLimited = busy + waiting > 0.9 || report.errors.client !== undefined;
  const dueResumptions = Math.floor((report.connections * Math.round(plan.reuse * 1e6)) / 1e6);
  const warnings = [
    clientLimited &&
      `The client was the limit: it ran for ${percent(busy)} of the time and waited for a core for ${percent(waiting)}.`,
    report.resumed_handshakes !== dueResumptions &&
      `${report.resumed_handshakes} handshakes resumed where ${dueResumptions} should have; ` +
        `${report.sessions_offered} offered a session.`,
    report.hello_retries > 0 && `${report.hello_retries} handshakes took an extra round trip to agree on a group.`,
    ...Object.entries(report.errors).map(([kind, { count, example }]) => `${count} failed (${kind}): ${example}.`),
    ...Object.entries(report.statuses).map(
      ([status, count]) => Number(status) >= 400 && `${count} responses had status ${status}.`,
    ),
  ];
  return {
    ...report,
    negotiated: report.negotiated.map(([{ leaf, ...rest }, count]) => ({
      ...rest,
      key: keyOf(Buffer.from(leaf)),
      count,
    })),
    fetches_per_s: (report.completed / report.elapsed_us) * 1e6,
    client_limited: clientLimited,
    warnings: warnings.filter((warning) => warning !== false),
  };
}
