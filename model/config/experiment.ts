import { isIP } from 'node:net';
import ipaddr from 'ipaddr.js';
import { z } from 'zod';
import { controlArm, excludedArm } from '../record.ts';
import { address, atMost, name, percent, scalar } from './fields.ts';
import { tlsSchema } from './tls.ts';

/** An address or a network, always given back with its prefix length. */
const network = scalar('an address or a network, such as 192.0.2.7, 192.0.2.0/24 or 2001:db8::/32', (text) => {
  const [host = ''] = text.split('/');
  const cidr = text.includes('/') ? text : `${host}/${isIP(host) === 4 ? 32 : 128}`;
  // ipaddr.js alone would also take a zone, 10.1 for 10.0.0.1, and 010.0.0.1 for 8.0.0.1.
  const isValid = isIP(host) !== 0 && !host.includes('%') && ipaddr.isValidCIDR(cidr);
  return isValid ? `${host}/${ipaddr.parseCIDR(cidr)[1]}` : undefined;
});

const armSchema = z.strictObject({
  certificates: z
    .array(name)
    .min(1, 'must name at least one certificate')
    .check(atMost(500))
    .describe('Names from `certificates`. Two arms with the same ones make an A/A test.'),
  percent: percent
    .optional()
    .describe(
      "The arm's share of clients, from 0 to 100 in steps of 0.01. A rollout overrides it. (default: required, except in `control`)",
    ),
  tls: tlsSchema
    .optional()
    .describe('Overrides `edge.tls` for this arm, key by key. Your own Envoy cannot take `certificate_compression`.'),
  probe_listen: address
    .optional()
    .describe('The address at which probes reach this arm. (default: a free loopback port)'),
});

export const experimentSchema = z
  .strictObject({
    name: name.describe(
      'The value of the `experiment` column. It also seeds the split, so a new name draws new clients.',
    ),
    arms: z
      .record(name, armSchema)
      .check(atMost(50))
      .describe('Up to 50 arms. One must be `control`, which takes the clients that the others leave.'),
    exclude: z
      .array(network)
      .default([])
      .describe(
        'Addresses and networks that are served like control, recorded as the arm `excluded`, and never compared.',
      ),
  })
  .superRefine(({ arms }, context) => {
    const problem = (message: string, ...path: string[]): void =>
      context.addIssue({ code: 'custom', path: ['arms', ...path], message });
    if (!Object.hasOwn(arms, controlArm)) {
      return problem(`needs an arm named ${controlArm}, which takes the clients that the other arms leave`);
    }
    let hundredths = 0;
    for (const [armName, arm] of Object.entries(arms)) {
      if (armName === excludedArm) problem('is the name for clients in experiment.exclude; choose another', armName);
      if (armName === controlArm) continue;
      if (arm.percent === undefined) problem('is missing; it must be a percentage from 0 to 100', armName, 'percent');
      hundredths += Math.round((arm.percent ?? 0) * 100);
    }
    const rest = (10_000 - hundredths) / 100;
    const written = arms[controlArm]?.percent;
    if (rest < 0) problem(`the percents add up to ${hundredths / 100}, which is more than 100`);
    else if (written !== undefined && written !== rest) {
      problem(`control takes what the other arms leave, here ${rest}; leave this out`, controlArm, 'percent');
    }
  });
