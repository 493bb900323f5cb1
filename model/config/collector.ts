import { z } from 'zod';
import { isLoopback } from '../address.ts';
import { address, duration, filePath, httpUrl, size, variableName } from './fields.ts';

const atLeastMegabyte = size.refine((bytes) => bytes >= 1e6, 'must be at least 1MB');

export const collectorSchema = z
  .strictObject({
    listen: address
      .optional()
      .describe(
        'The address for OTLP over HTTP. Beyond loopback it needs `tls` and `token_env`. (default: a free loopback port)',
      ),
    tls: z
      .strictObject({
        chain: filePath.describe("The listener's certificate chain."),
        key: filePath.describe('Its private key.'),
      })
      .optional()
      .describe('TLS for that address.'),
    token_env: variableName
      .optional()
      .describe('The variable that holds the bearer token that probes send. (default: a generated token)'),
    batch_interval: duration
      .refine((ms) => ms >= 200 && ms <= 8000, 'must be from 200ms to 8s')
      .prefault('5s')
      .describe(
        'How long records are gathered for the store, from `200ms` to `8s`. Shorter costs the store more CPU. Client types and rollups follow within 3 to 12 intervals, or 95 s on a busy store.',
      ),
    queue_limit: atLeastMegabyte
      .prefault('1GB')
      .describe(
        'The size of the queue for page loads, and of that for `forward`. When the first is full, agents keep their records.',
      ),
    log_limit: atLeastMegabyte
      .prefault('1GB')
      .describe("The disk space for the edge's waiting records. Beyond it the newest are dropped and counted."),
    forward: z
      .strictObject({
        url: httpUrl.describe('Its OTLP/HTTP address.'),
        token_env: variableName.optional().describe('The variable that holds its bearer token.'),
        ca: filePath.optional().describe("A PEM file of roots that verify it. (default: the system's roots)"),
      })
      .optional()
      .describe('A second backend, which also gets the records.'),
  })
  .refine(
    (collector) => !collector.listen || isLoopback(collector.listen.host) || (collector.tls && collector.token_env),
    {
      path: ['listen'],
      error: 'takes records from other machines, so it needs collector.tls and collector.token_env',
    },
  );
