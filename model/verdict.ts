// The result of `verdict`, as its JSON. Every interval is clustered by client, and stays valid under repeated checks.
import type { Pace } from './pace.ts';

export type Decision = 'advance' | 'wait' | 'rollback' | 'invalid';

export const exitCodes: Readonly<Record<Decision, 0 | 1 | 3>> = { advance: 0, wait: 3, rollback: 1, invalid: 1 };

export interface Interval {
  readonly estimate: number;
  readonly low: number;
  readonly high: number;
}

/** The data does not support a number yet. */
export interface NoAnswer {
  readonly kind: 'no_answer';
  readonly reason: string;
}

/** `treatment` is the arm under comparison, whatever its name. */
export interface ByArm<T> {
  readonly control: T;
  readonly treatment: T;
}

export const quantiles = { p50: 0.5, p95: 0.95, p99: 0.99 } as const;
export type QuantileName = keyof typeof quantiles;
export type HandshakeKind = 'full' | 'all';

/** Treatment minus control, so below zero is faster. */
export interface MeasuredChange {
  readonly kind: 'measured';
  readonly control_ms: number;
  readonly treatment_ms: number;
  readonly change_ms: Interval;
  readonly change_percent: Interval;
  /** `unclear` while an interval holds zero. */
  readonly finding: 'faster' | 'slower' | 'unclear';
}

export type Change = MeasuredChange | NoAnswer;
export type Changes = Readonly<Record<QuantileName, Change>>;

export const guardrailNames = ['failed_handshakes', 'no_request', 'tail_latency'] as const;
export type GuardrailName = (typeof guardrailNames)[number];

export interface MeasuredGuardrail {
  /** `within`: the whole interval is below the margin. `harm`: all of it is above. */
  readonly kind: 'within' | 'harm' | 'undecided';
  /** Of every number here. A change in `percent` is in percentage points. */
  readonly unit: 'percent' | 'ms';
  readonly control: number;
  readonly treatment: number;
  /** Treatment minus control, adjusted for what the arm cannot influence: the ClientHello, or the round trip. */
  readonly change: Interval;
  /** The plain difference between `treatment` and `control`. */
  readonly unadjusted_change: Interval;
  readonly margin: number;
}

export type Guardrail = MeasuredGuardrail | NoAnswer;

export type Dimension = 'overall' | 'client_family' | 'device' | 'network' | 'edge' | 'fingerprint' | 'stage';

export interface Segment {
  readonly dimension: Dimension;
  /** Null for `overall`, and for the clients whose value is unknown. */
  readonly value: string | null;
  /** In the stages that have both arms, a client counting once in each. */
  readonly clients: ByArm<number>;
  /**
   * The clients that `speed` rests on: those with a handshake of the kind `tail_handshakes`, in the stages that have
   * both arms, or in all stages if none has.
   */
  readonly timed_clients: ByArm<number>;
  /**
   * The headline: the change in the median of full handshakes' times, once each has had its round trips taken out.
   * `control_ms` is control's plain median, and `treatment_ms` is that plus the change.
   */
  readonly speed: Change;
  readonly latency: Readonly<Record<HandshakeKind, Changes>>;
  readonly guardrails: Readonly<Record<GuardrailName, Guardrail>>;
}

/** The parts that add up to an arm's `failed_handshakes`. */
export interface FailureKinds {
  /** With a ClientHello that never completes in control. These are left out of the guardrail's change. */
  readonly in_control_too_percent: number;
  /** Of clients that never got in with their arm's certificates, though a second chance may have served them. */
  readonly locked_out_percent: number;
  /** Of clients that got in on another try. */
  readonly retried_percent: number;
}

/** One arm against control. */
export interface Comparison {
  readonly arm: string;
  /** False for an arm that has since been set to 0 while others go on: it has no say in the decision. */
  readonly active: boolean;
  /** Distinct clients, over all the stages. */
  readonly clients: ByArm<number>;
  /** What the tail-latency guardrail is measured on: `all` where the edge cannot tell resumed handshakes. */
  readonly tail_handshakes: HandshakeKind;
  /**
   * The full handshakes for which the edge knew the visitor's round trip; null without any. Behind a balancer that ends
   * TCP it does not, and `speed` is adjusted by the client's resumed handshakes, or by what is usual on its network.
   */
  readonly round_trips_known_percent: number | null;
  /** Null until a stage has both arms. */
  readonly failures: ByArm<FailureKinds> | null;
  readonly overall: Segment;
  /** At most 120 in a verdict: the harmed ones, and the largest. `(other)` holds a dimension's rarest values. */
  readonly segments: readonly Segment[];
}

export interface Affected {
  /** Distinct clients seen, and those with at least one such connection. */
  readonly clients: number;
  readonly affected_clients: number;
  readonly connections: number;
  readonly affected_connections: number;
}

export interface Breakage extends ByArm<Affected> {
  readonly arm: string;
  readonly symptom: 'failed_handshakes' | 'no_request';
  /** Null unless these fingerprints belong to one family. */
  readonly client_family: string | null;
  /** The families that have sent requests with these fingerprints, the commonest first. */
  readonly seen_as: readonly string[];
  /** JA4s. */
  readonly fingerprints: readonly string[];
  /** The commonest in treatment. */
  readonly failure_reason: string | null;
  /** False for a suspect: the pattern is there, with too few clients to rule out chance. */
  readonly confirmed: boolean;
  /** How many of the affected then got in with control's certificates. Left out if the store could not say. */
  readonly rescued_clients?: number;
  /** Set where they broke lately: the counts are then from this time on, in ISO 8601. */
  readonly since?: string;
}

export interface StageReport {
  readonly stage: number;
  /** ISO 8601. */
  readonly from: string;
  readonly to: string;
  /** As the edges announced it, control included; null if none did. */
  readonly percents: Readonly<Record<string, number>> | null;
  /** Distinct clients in each arm. */
  readonly clients: Readonly<Record<string, number>>;
  readonly split: 'ok' | 'mismatch' | 'unknown';
}

export interface EdgeFreshness {
  readonly edge: string;
  readonly last_seen: string;
  readonly age_ms: number;
  /** A `retired` edge is no longer waited for. */
  readonly state: 'fresh' | 'stale' | 'retired';
  /** Null unless its clock is over five minutes ahead. It is then not `fresh`, since its rows count late. */
  readonly clock_ahead_ms: number | null;
  /** It reports, but its records since `last_seen` are still on their way. */
  readonly has_backlog: boolean;
}

export interface Freshness {
  /** At least one edge reports, none is stale, and the rollups have caught up. */
  readonly fresh: boolean;
  readonly edges: readonly EdgeFreshness[];
  /** How long stored rows have been waiting for the rollups. */
  readonly rollup_lag_ms: number;
}

/** A rise, lately, in the share of clients that get no request through. */
export interface RecentFinding {
  /** `suspected` may yet be chance. An `outage` is none of the arm's doing. Only `harm` rolls back. */
  readonly kind: 'harm' | 'suspected' | 'outage';
  readonly arm: string;
  readonly symptom: 'failed_handshakes' | 'no_request';
  readonly dimension: Dimension;
  readonly value: string | null;
  /**
   * The baseline: control in the same period, the same kinds of client earlier, or these very clients with other
   * certificates.
   */
  readonly against: 'control' | 'past' | 'themselves';
  /** The start of the period, in ISO 8601. It ends with the arm's newest connection. */
  readonly since: string;
  readonly clients: number;
  readonly affected_clients: number;
  /** Those of the affected that then got in with control's certificates, and have not failed again. */
  readonly rescued_clients: number;
  /** The percent affected in the baseline that `against` names. */
  readonly expected_percent: number;
}

export interface Recent {
  /** Nothing was found, which says little if `clients` is small. */
  readonly clean: boolean;
  /** How many of the newest clients were looked at, control's left out. */
  readonly clients: number;
  /** The weightiest first. */
  readonly findings: readonly RecentFinding[];
}

/**
 * - `not_started`: every client is in control, and has been throughout this attempt.
 * - `waiting`, `advancing`, `invalid`: under way, with the decision `wait`, `advance` or `invalid`.
 * - `harmed`: the decision is `rollback`, and clients are still being served by the arm.
 * - `complete`: the last stage has been watched for its minimum time.
 * - `unguarded`: complete, and nothing would roll back on harm.
 * - `aborted`: a person took the split to 0. `rolled_back`: the guard or a controller did.
 */
export type RolloutState =
  'not_started' | 'waiting' | 'advancing' | 'harmed' | 'invalid' | 'complete' | 'unguarded' | 'aborted' | 'rolled_back';

/**
 * What a controller does now. A `pause` may pass by itself, and a `hold` needs a person. `withdrawn`: the split has been
 * taken back to 0. `advance` goes to `pace.next_percent`.
 */
export type MoveName = 'advance' | 'wait' | 'pause' | 'hold' | 'rollback' | 'withdrawn' | 'complete';

export interface RolloutReport {
  readonly state: RolloutState;
  /** The state as a sentence. */
  readonly summary: string;
  /** The arm that the plan moves. */
  readonly arm: string;
  readonly move: MoveName;
  /** Why the move is `advance`; otherwise null. */
  readonly grounds: string | null;
  /** The split in force, control included; null if neither decided nor announced. */
  readonly percents: Readonly<Record<string, number>> | null;
  /** `rollout.guard` is on, or a controller runs, so harm would be rolled back. */
  readonly guarded: boolean;
  /** What to do now. `command` is null where there is nothing to run. */
  readonly next: { readonly command: string | null; readonly why: string };
}

export interface Verdict {
  readonly decision: Decision;
  /** In plain words, the weightiest first. They may hold text from clients. */
  readonly reasons: readonly string[];
  /** What a reader should know, though it did not decide. */
  readonly notes: readonly string[];
  /** The reasons against advancing that more clients would not remove, such as stale data or failing visitors. */
  readonly holds: readonly string[];
  readonly rollout: RolloutReport;
  /** The current stage is an abort or a rollback. */
  readonly aborted: boolean;
  readonly recent: Recent;
  readonly experiment: string;
  readonly time: string;
  /** Stages that began earlier are left out. */
  readonly since: string | null;
  /** Roughly how many more clients, in all arms together at the current split, end a `wait`; null if unknown. */
  readonly more_clients_needed: number | null;
  /** The time that those clients take to come, at the site's own traffic. */
  readonly more_time_needed_ms: number | null;
  /** What `rollout auto` does next, and when. */
  readonly pace: Pace;
  readonly comparisons: readonly Comparison[];
  readonly who_breaks: readonly Breakage[];
  /** Oldest first. */
  readonly stages: readonly StageReport[];
  readonly freshness: Freshness;
}
