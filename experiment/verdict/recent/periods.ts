// The counts that the change detector works on, and the periods that they are cut into.

/**
 * What became of a client: it got a request through; it rejected the certificate; it had no version, cipher or group
 * in common with the edge; it hung up once it had the certificate; it failed in some other way, such as a timeout; or
 * it finished the handshake and sent nothing. The order is that of sample.sql.
 */
export const fates = ['served', 'rejected', 'unmatched', 'hung_up', 'stalled', 'silent'] as const;
export type Fate = (typeof fates)[number];

export interface SampleCell {
  /** 0 is the newest; see `sliceOf`. Always 0 in a block of the past. */
  readonly slice: number;
  readonly stage: number;
  readonly arm: string;
  readonly edge: string;
  /** Empty if unknown, as is a fingerprint that is too rare to be kept apart. */
  readonly network: string;
  readonly fingerprint: string;
  /** Clients, in the order of `fates`. */
  readonly counts: readonly number[];
}

export interface RecentSample {
  /** The time of the newest connection. */
  readonly newestMs: number;
  readonly recent: readonly SampleCell[];
  /** Blocks of connections from before `recent`, the oldest first. */
  readonly past: readonly (readonly SampleCell[])[];
  /** By fingerprint, where one family stands behind it. */
  readonly families: ReadonlyMap<string, string>;
}

/** This makes the newest slice about a second long. Each older one is √2 times as long as the one after it. */
export const sliceUnitMs = 2500;

/** The slice of a connection that is this much older than the newest. */
export const sliceOf = (ageMs: number): number => Math.floor(2 * Math.log2(1 + ageMs / sliceUnitMs));

/** How far back a slice reaches. */
export const reachMsOf = (slice: number): number => sliceUnitMs * (2 ** ((slice + 1) / 2) - 1);
