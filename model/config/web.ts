import { z } from 'zod';
import { isLoopback } from '../address.ts';
import { address, duration, hostname, size, variableName } from './fields.ts';

const sqlLimits = z.strictObject({
  timeout: duration.refine((ms) => ms >= 1000, 'must be at least 1s').prefault('30s'),
  max_rows: z.int().min(1).default(100_000),
  memory: size.refine((bytes) => bytes >= 16e6, 'must be at least 16MB').prefault('1GB'),
});

export const webSchema = z
  .strictObject({
    listen: address.optional(),
    /** Holds the token that every request must carry. */
    token_env: variableName.optional(),
    /** The names under which a reverse proxy offers the dashboard. */
    hosts: z.array(hostname).default([]),
    sql: sqlLimits.prefault({}),
  })
  .superRefine(({ listen, token_env }, context) => {
    if (!listen || isLoopback(listen.host) || token_env !== undefined) return;
    context.addIssue({
      code: 'custom',
      path: ['listen'],
      message: `${listen.host} is reachable from other machines, so it needs a token: set web.token_env to the name of an environment variable that holds one`,
    });
  });
