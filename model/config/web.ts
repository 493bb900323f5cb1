import { z } from 'zod';
import { isLoopback } from '../address.ts';
import { address, duration, hostname, size, variableName } from './fields.ts';

const sqlLimits = z.strictObject({
  timeout: duration
    .refine((ms) => ms >= 1000, 'must be at least 1s')
    .prefault('30s')
    .describe('The longest that a statement from the web may run.'),
  max_rows: z.int().min(1).default(100_000).describe('A longer result is an error, and so is one over 64 MiB.'),
  memory: size
    .refine((bytes) => bytes >= 16e6, 'must be at least 16MB')
    .prefault('1GB')
    .describe('The most memory that one statement may use.'),
});

export const webSchema = z
  .strictObject({
    listen: address
      .optional()
      .describe('Its address. Beyond loopback it needs `token_env`. (default: a free loopback port)'),
    token_env: variableName
      .optional()
      .describe('The variable that holds the token that every request must carry, of at least 16 characters.'),
    hosts: z.array(hostname).default([]).describe('The names under which a reverse proxy offers the dashboard.'),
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
