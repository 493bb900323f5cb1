import { z } from 'zod';
import { percent } from './fields.ts';

const limit = z.int().min(1, 'must be 1 or more');

export const beaconSchema = z.strictObject({
  enabled: z.boolean().default(false),
  /** Of page loads. */
  sample_percent: percent.prefault(100),
  max_per_client_per_minute: limit.default(60),
  max_per_second: limit.max(10_000, 'must be 10000 or less').default(200),
});

export type BeaconConfig = z.output<typeof beaconSchema>;
