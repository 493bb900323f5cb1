// The table of arms compared in real browsers. The field names are those of `compare --json`.
import type { ByArm, Change } from '../../model/verdict.ts';

/** Of a visit's first page, which has the full handshake. */
export const pageMeasures = ['tls', 'first_response', 'load'] as const;
export type PageMeasure = (typeof pageMeasures)[number];

/** A journey of several pages. Each time is the sum over its pages, so typing and clicking are left out. */
export interface JourneyChange {
  readonly journey: string;
  readonly pairs: number;
  readonly tls: Change;
  readonly load: Change;
}

/** One arm against control, in one browser on one network and device, from one region. */
export interface BrowserCell extends Readonly<Record<PageMeasure, Change>> {
  readonly browser: string;
  /** The emulated network's name, or `real`. */
  readonly network: string;
  readonly network_emulated: boolean;
  readonly device: string;
  readonly region: string;
  readonly verification: string;
  /** The origin that was visited. */
  readonly target: string;
  /** The arm that stands as `treatment`. */
  readonly arm: string;
  /** Each arm's key and TLS settings, such as `ECDSA-P256`. Null where the probe ran on another machine. */
  readonly setups: ByArm<string | null>;
  /** Those in which both visits succeeded. No other pair enters a time. */
  readonly pairs: number;
  readonly failed_visits: ByArm<number>;
  readonly journeys: readonly JourneyChange[];
}

/** Twenty quantiles in ms, from 2.5% to 97.5%, so that each stands for 5% of the pairs. Empty without a pair. */
export interface Spread extends ByArm<readonly number[]> {
  /** Of the pairs' differences, treatment minus control. */
  readonly change: readonly number[];
}

export interface StoredBrowserCell extends BrowserCell {
  readonly distributions: Readonly<Record<PageMeasure, Spread>>;
}
