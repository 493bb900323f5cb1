// What a verdict is decided on. The store gives it; everything after that is pure.
import { controlArm } from '../../model/record.ts';
import type { Percents } from '../../model/split.ts';
import type { ByArm, HandshakeKind, NoAnswer } from '../../model/verdict.ts';
import type { Numbers } from '../stats/clusters.ts';
import type { Timings } from '../stats/latency.ts';

export const symptoms = ['failed_handshakes', 'no_request'] as const;
export type Symptom = (typeof symptoms)[number];

/** One segment in one arm of one stage. */
export interface ArmCell {
  readonly stage: number;
  readonly arm: string;
  readonly dimension: string;
  /** Empty if unknown. */
  readonly value: string;
  readonly clients: number;
}

export interface TimingsCell extends ArmCell, Timings {
  /** `net` is of full handshakes, each less the time that its network accounts for. */
  readonly handshakes: HandshakeKind | 'net';
}

export interface OutcomesCell extends ArmCell {
  readonly groups: Numbers;
  /** By group: clients, and the sums of the shares of their own connections with each symptom. */
  readonly totals: Numbers;
  readonly failed_handshakes: Numbers;
  readonly no_request: Numbers;
  /**
   * By group again, leaving out the connections whose ClientHello never completes in control: the clients that remain,
   * those of them that never got in, the failed shares of those that did, and the shares without a request.
   */
  readonly viable: Numbers;
  readonly locked_out: Numbers;
  readonly retried: Numbers;
  readonly viable_no_request: Numbers;
  readonly connections: number;
  readonly failed_handshakes_connections: number;
  readonly no_request_connections: number;
  readonly failed_handshakes_clients: number;
  readonly no_request_clients: number;
  /** Completed handshakes that may or may not have been resumed. */
  readonly unknown_resumption: number;
  /** Of a fingerprint; otherwise empty, as are these when unknown. */
  readonly family: string;
  readonly failure_reason: string;
}

export interface StageEvidence {
  readonly stage: number;
  readonly fromMs: number;
  readonly toMs: number;
  readonly percents: Percents | undefined;
  /** Distinct, by arm. */
  readonly clients: Readonly<Record<string, number>>;
  /** A long stage is summarised in several spans, and its cells count a client once in each. */
  readonly spans: number;
}

export interface EdgeReport {
  readonly edge: string;
  readonly lastSeenMs: number;
  /** It announced a clean stop, and has not been heard from since. */
  readonly stopped: boolean;
  /** Set if its clock is so far ahead that its rows have to wait for the rollups. `lastSeenMs` allows for it. */
  readonly clockAheadMs?: number;
  /** How long after `lastSeenMs` it last reported, with the records of that time still on their way. */
  readonly backlogMs?: number;
}

export interface Evidence {
  readonly experiment: string;
  readonly nowMs: number;
  readonly sinceMs: number | undefined;
  /** Oldest first. */
  readonly stages: readonly StageEvidence[];
  readonly timings: readonly TimingsCell[];
  readonly outcomes: readonly OutcomesCell[];
  /** Distinct over all the stages, by arm. */
  readonly clients: Readonly<Record<string, number>>;
  readonly edges: readonly EdgeReport[];
  readonly rollupLagMs: number;
  /** Why the segments' cells are missing or incomplete, if they are. */
  readonly segmentsFailure?: string;
}

/** One segment's cells as pairs, for the stages that have both arms. Other stages say nothing about a difference. */
export function pairsOf<T extends ArmCell>(cells: readonly T[], arm: string): ByArm<T>[] {
  return cells.flatMap((treatment) => {
    if (treatment.arm !== arm) return [];
    const control = cells.find((cell) => cell.arm === controlArm && cell.stage === treatment.stage);
    return control ? [{ control, treatment }] : [];
  });
}

export function clientsIn(pairs: readonly ByArm<ArmCell>[]): ByArm<number> {
  return {
    control: pairs.reduce((total, pair) => total + pair.control.clients, 0),
    treatment: pairs.reduce((total, pair) => total + pair.treatment.clients, 0),
  };
}

/** An arm's count, or 0. Only own keys are read, since a user may name an arm `constructor`. */
export function ofArm(counts: Readonly<Record<string, number>>, arm: string): number {
  return Object.hasOwn(counts, arm) ? counts[arm]! : 0;
}

export const unpaired: NoAnswer = { kind: 'no_answer', reason: 'no stage has such clients in both arms' };
