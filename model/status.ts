// What `status --json` prints. Every key here is public.
import type { Percents, Split, StageCause } from './split.ts';

/** What `up --only` chooses from. */
export const roleNames = ['store', 'collector', 'edge', 'web'] as const;
export type RoleName = (typeof roleNames)[number];

export interface ProcessStatus {
  readonly name: string;
  readonly pid: number | null;
  readonly state: 'starting' | 'running' | 'restarting' | 'stopped';
  readonly restarts: number;
  readonly started_at: string | null;
  readonly log: string;
}

export interface Validity {
  readonly subject: string;
  readonly not_before: string;
  readonly not_after: string;
}

/** A certificate in the JSON of `certs check` and `status`. */
export interface CertificateSummary {
  readonly chain_file: string;
  readonly key_file: string | null;
  readonly key_type: string;
  readonly names: readonly string[];
  readonly issuer: string;
  readonly serial_number: string;
  readonly sha256: string;
  readonly not_before: string;
  readonly not_after: string;
  readonly chain_bytes: number;
  /** The first certificate to expire on the path that browsers use. It may be the root, which `chain` does not have. */
  readonly first_to_expire: Validity;
  readonly chain: readonly {
    subject: string;
    key_type: string;
    bytes: number;
    not_before: string;
    not_after: string;
  }[];
}

export interface ResumptionCheck {
  readonly envoy: number;
  readonly module: number;
  /** Handshakes for which the module could not tell. */
  readonly unknown: number;
  readonly agrees: boolean;
}

export interface StoreStatus {
  readonly embedded: boolean;
  readonly schema_version: number;
  readonly bytes: number;
  readonly rejected_records: number;
  readonly heartbeat_age_s: number | null;
  /** Parts whose rows are lost or cannot be read. Null on an existing ClickHouse, which its owner watches. */
  readonly damaged_parts: number | null;
}

export interface CollectorCounts {
  readonly accepted_records: number;
  readonly sent_records: number;
  readonly failed_records: number;
  readonly queue_bytes: number;
  readonly forward_dropped_records: number;
}

/**
 * Counts since Envoy started or was last reloaded. The nullable ones need the admin interface of firstflight's own
 * edge.
 */
export interface EdgeCounts {
  readonly connections_accepted: number;
  readonly open_connections: number;
  readonly handshakes: number;
  readonly resumed: number;
  readonly refused_connections: number | null;
  readonly upstream_connect_failures: number | null;
  /** The site's answers, and those of them that were 5xx. The edge's own 503 for a site that is down is one. */
  readonly upstream_responses: number | null;
  readonly upstream_errors: number | null;
  readonly rejected_secrets: number | null;
  readonly log_write_failures: number;
}

export interface EdgeCertificateStatus extends CertificateSummary {
  readonly name: string;
  readonly renewed_at: string | null;
  readonly renewal_error: string | null;
}

/** Why `certs check` fails for an arm other than control. */
export interface CertificateFault {
  readonly arm: string;
  /** The id that a stage's `forced` lists. It stays the same over a routine renewal. */
  readonly id: string;
  readonly reason: string;
  readonly forceable: boolean;
}

/** Made by this edge alone, or read from `edge.ticket_keys`. */
export type TicketKeySource = 'random' | 'supplied';

export interface EdgeStatus {
  readonly name: string;
  /** The split that Envoy has loaded. */
  readonly split: Split;
  /** The arms that get no clients since their certificates are bad, each with the reason. */
  readonly withheld?: Readonly<Record<string, string>>;
  /** The certificate faults that block a raise of each arm, whether or not they were forced. */
  readonly faults?: readonly CertificateFault[];
  readonly ticket_keys?: TicketKeySource;
  /** Envoys from before a reload, which are finishing their connections. */
  readonly retired_pids?: readonly number[];
  /** Nearly all of the site's latest answers were 5xx. */
  readonly upstream_failing?: boolean;
  /** How many files Envoy may have open, and how many `edge.max_connections` takes. */
  readonly descriptors?: { readonly limit: number | null; readonly needed: number };
  /** Null while Envoy does not answer. */
  readonly counts: EdgeCounts | null;
  readonly resumption_check: ResumptionCheck | null;
  readonly certificates: readonly EdgeCertificateStatus[];
}

/** Whether a team's own Envoy runs the config that `attach` wrote. */
export interface AttachedStatus {
  readonly state: 'current' | 'older_config' | 'lacks_config' | 'no_answer' | 'not_attached';
  readonly envoy_config: string;
  /** The config that Envoy should run. */
  readonly out: string | null;
  readonly shared_dir: string;
}

export interface RolloutStatus extends Split {
  readonly cause: StageCause;
  readonly decided_at: string | null;
  readonly config_percents: Percents;
  readonly differs_from_config: boolean;
  readonly following_store: boolean;
}

export interface SpoolStatus {
  readonly files: number;
  readonly bytes: number;
  readonly limit_bytes: number;
  readonly dropped_records: number;
  readonly disk_free_bytes: number;
}

/** What the parts of `up` say about themselves. A part that does not run here, or does not work, is missing. */
export interface StatusDetails {
  readonly store?: StoreStatus;
  readonly collector?: CollectorCounts & { readonly queue_limit_bytes: number };
  readonly edge?: EdgeStatus;
  readonly attached?: AttachedStatus;
  readonly rollout?: RolloutStatus;
  /** `harm` has the reasons to roll back, while nothing has done so. */
  readonly guard?: { readonly enabled: boolean; readonly harm: readonly string[] };
  readonly spool?: SpoolStatus;
  readonly beacon?: {
    readonly reports: Readonly<Record<string, number>>;
    readonly waiting: number;
    readonly dropped: number;
  };
  readonly web?: { readonly url: string; readonly needs_token: boolean };
}

export interface StackStatus extends StatusDetails {
  /** Every role of this `up` has started, and works. */
  readonly healthy: boolean;
  /** Why it is not healthy. */
  readonly problems: readonly string[];
  readonly phase: 'starting' | 'running' | 'stopping';
  /** A hash of the code that runs. */
  readonly release: string | null;
  readonly pid: number;
  readonly roles: readonly RoleName[];
  readonly processes: readonly ProcessStatus[];
  readonly endpoints: Readonly<Record<string, string>>;
  /** Each part's lines of text, by its name. */
  readonly summary: Readonly<Record<string, readonly string[]>>;
  readonly warnings: readonly string[];
}
