import { z } from 'zod';
import { percent } from './fields.ts';

const limit = z.int().min(1, 'must be 1 or more');

export const beaconSchema = z.strictObject({
  enabled: z.boolean().default(false).describe('Serve the script and take its reports.'),
  sample_percent: percent
    .prefault(100)
    .describe('The share of page loads that report. Browsers cache the script for an hour.'),
  max_per_client_per_minute: limit
    .default(60)
    .describe('The most reports from one IPv4 address or IPv6 /64, on each edge.'),
  max_per_second: limit
    .max(10_000, 'must be 10000 or less')
    .default(200)
    .describe('The most reports from all clients, on each edge. At most 10,000.'),
});

export type BeaconConfig = z.output<typeof beaconSchema>;
