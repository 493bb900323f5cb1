import { z } from 'zod';
import { duration, name, percent } from './fields.ts';

// No amount of data shows a change to be within a margin of zero.
const margin = percent.refine((value) => value > 0, 'must be above 0');

export const verdictSchema = z
  .strictObject({
    confidence: percent
      .refine((value) => value >= 80 && value < 100, 'must be from 80 to 99.99')
      .prefault(95)
      .describe(
        'From 80 to 99.99 percent. It holds for all latency intervals together, and for all findings of harm together.',
      ),
    margins: z
      .strictObject({
        failed_handshakes: margin
          .prefault(0.5)
          .describe('The tolerated rise in failed handshakes, in percentage points.'),
        no_request: margin
          .prefault(2)
          .describe('The tolerated rise in handshakes that no request follows, in percentage points.'),
        tail_latency: margin
          .prefault(10)
          .describe("The tolerated rise in the p95 of handshake time, in percent of control's."),
        tail_latency_floor: duration.prefault('2ms').describe('A rise in the p95 below this is always tolerated.'),
      })
      .prefault({}),
    stale_after: duration
      .refine((ms) => ms >= 10_000, 'must be at least 10s: edges report every 5s')
      .prefault('2m')
      .describe(
        'The verdict is `wait` while an edge has been silent for this long, or its records or the rollups are this far behind.',
      ),
    forget_edges_after: duration
      .prefault('6h')
      .describe(
        'How long the verdict waits for a silent edge. It never waits for one that stopped cleanly. With `edge.gateway` it is at most 10 minutes, or twice `stale_after`.',
      ),
    retired_edges: z.array(name).default([]).describe('Names of edges not to wait for. Their rows still count.'),
  })
  .refine((verdict) => verdict.forget_edges_after > verdict.stale_after, {
    path: ['forget_edges_after'],
    message: 'must be longer than verdict.stale_after',
  });

export type VerdictSettings = z.output<typeof verdictSchema>;
