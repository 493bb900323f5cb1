import { isIP } from 'node:net';
import { z } from 'zod';
import type { Address } from '../address.ts';
import { duration, filePath, hostname, httpUrl, name, scalar, size, variableName } from './fields.ts';
import { customNetworksSchema } from './links.ts';

export const browserNames = ['chromium', 'firefox'] as const;
export type BrowserName = (typeof browserNames)[number];
export const verifications = ['cold', 'warm'] as const;
export type Verification = (typeof verifications)[number];
export const budgetNames = ['tls', 'first_response', 'load'] as const;
export type BudgetName = (typeof budgetNames)[number];

/** The journeys that walk the test site. */
export const siteJourneys: readonly string[] = ['shopping-cart', 'financial-institution'];
export const builtInJourneys: readonly string[] = [...siteJourneys, 'page'];
export const journeyFile = /\.(ya?ml|json|[cm]?js|m?ts)$/i;
export const journeyChoices = `${builtInJourneys.join(', ')}, or a .yaml, .json, .js, .mjs or .ts file`;

export const targetChoices = 'an https:// URL without a user or password';
export function parseTarget(text: string): string | undefined {
  const url = /^https:\/\//i.test(text) ? URL.parse(text) : null;
  return url && url.username === '' && url.password === '' ? url.href : undefined;
}

/** Unlike a listener's address, this may have a host name. */
export function parseHostAndPort(text: string): Address | undefined {
  const [, ipv6, host = ipv6 ?? '', port] = /^(?:\[(.+)\]|([\w.-]+)):(\d{1,5})$/.exec(text) ?? [];
  const isValid = Number(port) >= 1 && Number(port) <= 65535 && (ipv6 === undefined || isIP(ipv6) === 6);
  return isValid ? { host, port: Number(port) } : undefined;
}

/** One value stands for a list of one. */
const listOf = <Item extends z.ZodType>(item: Item): z.ZodType<z.output<Item>[]> =>
  z.preprocess((value) => (typeof value === 'string' ? [value] : value), z.array(item));
const isFilled = (list: readonly unknown[]): boolean => list.length > 0;

const journey = scalar(journeyChoices, (text) =>
  builtInJourneys.includes(text) ? text : journeyFile.test(text) ? filePath.parse(text) : undefined,
);
export const wait = duration.refine((ms) => ms >= 100 && ms <= 864e5, 'must be from 100ms to 1d');
const budget = duration.refine((ms) => ms > 0, 'must be above 0').optional();

export const retries = z.int().min(0, 'must be from 0 to 5').max(5, 'must be from 0 to 5');
/** Each value is text, or the environment variable that holds it. */
export const requestHeaders = z.record(
  z.string().regex(/^[\w!#$%&'*+.^`|~-]+$/, 'must be the name of a header'),
  z.union([z.string().regex(/^[ -~]*$/, 'must be plain ASCII on one line'), z.strictObject({ env: variableName })], {
    error: 'must be one line of ASCII text in quotes, or { env: VARIABLE }',
  }),
);
export type RequestHeaders = z.output<typeof requestHeaders>;

export const probesSchema = z.strictObject({
  region: name.default('local'),
  target: scalar(targetChoices, parseTarget).optional(),
  /** The probe ports of an edge on another machine. */
  arms: z.record(name, scalar('a host and a port, such as edge.example.com:9001', parseHostAndPort)).optional(),
  allow_hosts: listOf(hostname.refine((host) => !host.startsWith('*'), 'must name one host')).default([]),
  trust: listOf(filePath).default([]),
  journeys: listOf(journey).refine(isFilled, 'must name a journey').optional(),
  browsers: listOf(z.enum(browserNames)).refine(isFilled, 'must name a browser').default(['chromium']),
  network: z.string().default('real'),
  networks: customNetworksSchema,
  device: z.string().default('real'),
  verification: z.enum(verifications).default('cold'),
  visits: z.int().min(1, 'must be 1 or more').default(1),
  retries: retries.default(0),
  headers: requestHeaders.default({}),
  interval: wait.prefault('1m'),
  timeout: wait.prefault('2m'),
  step_timeout: wait.prefault('15s'),
  budgets: z.strictObject({ tls: budget, first_response: budget, load: budget }).default({}),
  collector: z
    .strictObject({ url: httpUrl.optional(), token_env: variableName.optional(), ca: filePath.optional() })
    .default({}),
  spool_limit: size.prefault('100MB'),
  screenshot_limit: size.prefault('50MB'),
  sandbox: z.boolean().default(true),
});

export type ProbesConfig = z.output<typeof probesSchema>;
