import { z } from 'zod';
import { duration, name, percent } from './fields.ts';

// No amount of data shows a change to be within a margin of zero.
const margin = percent.refine((value) => value > 0, 'must be above 0');

export const verdictSchema = z
  .strictObject({
    confidence: percent.refine((value) => value >= 80 && value < 100, 'must be from 80 to 99.99').prefault(95),
    margins: z
      .strictObject({
        failed_handshakes: margin.prefault(0.5),
        no_request: margin.prefault(2),
        tail_latency: margin.prefault(10),
        tail_latency_floor: duration.prefault('2ms'),
      })
      .prefault({}),
    stale_after: duration.refine((ms) => ms >= 10_000, 'must be at least 10s: edges report every 5s').prefault('2m'),
    forget_edges_after: duration.prefault('6h'),
    retired_edges: z.array(name).default([]),
  })
  .refine((verdict) => verdict.forget_edges_after > verdict.stale_after, {
    path: ['forget_edges_after'],
    message: 'must be longer than verdict.stale_after',
  });

export type VerdictSettings = z.output<typeof verdictSchema>;
