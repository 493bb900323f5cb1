import { z } from 'zod';
import { address, duration, filePath, name, scalar } from './fields.ts';
import { parseHostAndPort, parseTarget, targetChoices, wait } from './probes.ts';

export const keyKinds = ['rsa', 'ecdsa'] as const;
export type KeyKind = (typeof keyKinds)[number];

const target = z.strictObject({
  url: scalar(targetChoices, parseTarget).describe("The site's name and port."),
  address: scalar('a host and a port, such as 192.0.2.7:443', parseHostAndPort)
    .optional()
    .describe("The host and port to dial, for one server behind a load balancer. (default: the URL's)"),
  trust: filePath.optional().describe('A file of further roots.'),
  expect: z
    .preprocess((value) => (typeof value === 'string' ? [value] : value), z.array(z.enum(keyKinds)))
    .optional()
    .describe('The keys that must be served: `rsa`, `ecdsa` or both.'),
});

export const monitorSchema = z.strictObject({
  listen: address.optional().describe('Where an agent serves `/metrics` and `/healthz`, without authentication.'),
  interval: wait.prefault('1m').describe('The pause between certificate checks.'),
  timeout: wait.prefault('10s').describe('The deadline for checking one kind of key.'),
  min_validity: duration
    .prefault('0')
    .describe('A chain with less time left fails its check, and so fails `probe --once`.'),
  targets: z
    .array(z.preprocess((value) => (typeof value === 'string' ? { url: value } : value), target))
    .default([])
    .describe('Sites to check besides `probes.target`. An entry may be a bare URL.'),
  regions: z
    .array(name)
    .optional()
    .describe(
      'For the web app, the regions that must report. Without this list, alerts forget a silent region after a day. (default: those with results in six five-minute periods of the last day)',
    ),
});

export type MonitorConfig = z.output<typeof monitorSchema>;
