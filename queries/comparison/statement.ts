// The verdict's estimates by segment, as a statement on the public views. It is built from the verdict's own parts.
import { type HandshakeKind, quantiles, type QuantileName } from '../../model/verdict.ts';
import { statementToShow } from '../dashboard.ts';
import { readQuery, withParts } from '../named.ts';
import { netTime } from '../rollups/summaries/net-time.ts';
import { busyClients, clientKey, sampleDraw } from '../rollups/summaries/timings.ts';
import { parametersOf, type Scope } from '../scope.ts';
import { handshakesPerClient } from '../stats/latency.ts';
import type { SegmentColumn } from './intervals.ts';

export type Measure = 'speed' | QuantileName;

export interface SegmentsQuestion {
  readonly by: readonly SegmentColumn[];
  readonly measure: Measure;
  readonly handshakes: HandshakeKind;
  /** The stages that do not count. */
  readonly leftOut: readonly number[];
}

/** How `netTime` reads the public view, which has no `network` behind a balancer. */
const publicRows = { table: 'timed', hasRoundTrip: '(first_rtt_us IS NOT NULL AND network IS NOT NULL)' };

export function segmentsStatement(scope: Scope, { by, measure, handshakes, leftOut }: SegmentsQuestion): string {
  const net = measure === 'speed' ? netTime('true', clientKey, publicRows) : undefined;
  const sql = withParts(readQuery('dashboard/segments'), {
    columns: by.join(', '),
    most: String(handshakesPerClient),
    level: String(quantiles[measure === 'speed' ? 'p50' : measure]),
    draw: sampleDraw,
    joins: `${busyClients('timed', 'true', 'inf')}\n${net?.join ?? ''}`.trimEnd(),
    scalars: net ? `${net.scalars},` : '',
    changing: net?.value ?? 'us',
  });
  return statementToShow(sql, { ...parametersOf({ ...scope, handshakes }), left_out: leftOut });
}
