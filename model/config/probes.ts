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

/** A host and a port. Unlike a listener's address, it may have a host name. */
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
  region: name.default('local').describe('The name of this place in rows and metrics.'),
  target: scalar(targetChoices, parseTarget)
    .optional()
    .describe('The HTTPS URL where journeys start. (default: the site at `hostname`)'),
  arms: z
    .record(name, scalar('a host and a port, such as edge.example.com:9001', parseHostAndPort))
    .optional()
    .describe(
      "The `probe_listen` address of each arm on a remote edge, as `NAME: HOST:PORT`. (default: the local edge's)",
    ),
  allow_hosts: listOf(hostname.refine((host) => !host.startsWith('*'), 'must name one host'))
    .default([])
    .describe('Other hosts that pages may load from, on port 443.'),
  trust: listOf(filePath)
    .default([])
    .describe('Files of further roots, as PEM or DER. A `root.pem` beside a configured chain is trusted too.'),
  journeys: listOf(journey)
    .refine(isFilled, 'must name a journey')
    .optional()
    .describe(
      'Built-in journeys or files. (default: `page`, or on the test site `shopping-cart` and `financial-institution`)',
    ),
  browsers: listOf(z.enum(browserNames))
    .refine(isFilled, 'must name a browser')
    .default(['chromium'])
    .describe('`chromium`, `firefox` or both.'),
  network: z
    .string()
    .default('real')
    .describe('The network to emulate: `fibre`, `cable`, `lte`, `3g`, `2g`, or a name from `probes.networks`.'),
  networks: customNetworksSchema.describe('Emulated networks of your own.'),
  device: z.string().default('real').describe("`slow-phone` limits the browser's CPU."),
  verification: z
    .enum(verifications)
    .default('cold')
    .describe(
      'With `warm`, the browser verifies the chain before the visit, by one `HEAD` request without credentials. That adds a full handshake to `handshakes`, and no row to `page_loads`.',
    ),
  visits: z
    .int()
    .min(1, 'must be 1 or more')
    .default(1)
    .describe('Visits of each journey, browser and arm in a round.'),
  retries: retries
    .default(0)
    .describe(
      'How often a failed visit is repeated at once, up to 5. Every try is stored, and the last decides the exit code and the alerts.',
    ),
  headers: requestHeaders
    .default({})
    .describe(
      "Request headers for the target's origin only, each as text or `{ env: VARIABLE }`. In Chromium they lengthen `first_response_us` and `load_us`, but not `tls_us`.",
    ),
  interval: wait
    .prefault('1m')
    .describe("The mean time between the starts of an agent's rounds. Each varies by up to 20%."),
  timeout: wait.prefault('2m').describe('The deadline of a visit.'),
  step_timeout: wait
    .prefault('15s')
    .describe('How long a step waits for an element, a text, or a resource that does not answer.'),
  budgets: z
    .strictObject({
      tls: budget.describe('The limit on the TLS handshake, such as `150ms`.'),
      first_response: budget.describe('The limit on the time to the first byte.'),
      load: budget.describe('The limit on the time to the load event.'),
    })
    .default({})
    .describe('Limits for `probe --once` on the median of each page, in each browser and arm.'),
  collector: z
    .strictObject({
      url: httpUrl
        .optional()
        .describe(
          'Where results go, as OTLP/HTTP. It must be `https` unless it is on this machine. (default: the local collector)',
        ),
      token_env: variableName
        .optional()
        .describe('The variable that holds its token. (default: `FIRSTFLIGHT_COLLECTOR_TOKEN`)'),
      ca: filePath.optional().describe('The root of its certificate. (default: the public roots)'),
    })
    .default({}),
  spool_limit: size
    .prefault('100MB')
    .describe('The disk space for results that wait for the collector. Beyond it the oldest are deleted.'),
  screenshot_limit: size.prefault('50MB').describe('The same for screenshots.'),
  sandbox: z.boolean().default(true).describe("Use Chromium's sandbox. It is always off for root."),
});

export type ProbesConfig = z.output<typeof probesSchema>;
