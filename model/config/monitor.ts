import { z } from 'zod';
import { address, duration, filePath, name, scalar } from './fields.ts';
import { parseHostAndPort, parseTarget, targetChoices, wait } from './probes.ts';

export const keyKinds = ['rsa', 'ecdsa'] as const;
export type KeyKind = (typeof keyKinds)[number];

const target = z.strictObject({
  url: scalar(targetChoices, parseTarget),
  /** Dialled instead of the URL's host. */
  address: scalar('a host and a port, such as 192.0.2.7:443', parseHostAndPort).optional(),
  trust: filePath.optional(),
  expect: z.preprocess((value) => (typeof value === 'string' ? [value] : value), z.array(z.enum(keyKinds))).optional(),
});

export const monitorSchema = z.strictObject({
  /** The agent's /metrics. */
  listen: address.optional(),
  interval: wait.prefault('1m'),
  timeout: wait.prefault('10s'),
  /** A chain with less time left fails its check. */
  min_validity: duration.prefault('0'),
  /** Checked besides the probes' own target. A bare URL stands for an entry. */
  targets: z.array(z.preprocess((value) => (typeof value === 'string' ? { url: value } : value), target)).default([]),
  /** The regions that must report. */
  regions: z.array(name).optional(),
});

export type MonitorConfig = z.output<typeof monitorSchema>;
