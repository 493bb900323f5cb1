import { once } from 'node:events';
import { type IncomingMessage, request as httpRequest } from 'node:http';
import { request as httpsRequest } from 'node:https';
import { text } from 'node:stream/consumers';
import type { ConnectionOptions } from 'node:tls';
import { gzipSync } from 'node:zlib';
import type { Secret } from '../../model/secret.ts';
import { type CheckRecord, encodeChecks } from './check-record.ts';
import { encodePageLoads, type PageLoad } from './page-load.ts';
import { encodeTraces } from './trace.ts';

export interface Collector {
  /** An OTLP/HTTP endpoint, with or without /v1/logs. */
  readonly url: string;
  readonly token: Secret;
  readonly tls?: ConnectionOptions;
}

const timeoutMs = 15_000;

/** The collector will never take these records, so sending them again would only hold up the ones behind them. */
export class RefusedError extends Error {}

/** The collector, or a proxy before it, has said when to try again. */
export class BusyError extends Error {
  readonly waitMs: number;

  constructor(message: string, waitMs: number) {
    super(message);
    this.waitMs = waitMs;
  }
}

/** The longest `Retry-After` that is obeyed, so that a wrong header cannot stop an agent's deliveries for good. */
const longestWaitMs = 600_000;

/** `Retry-After` is seconds or a date. NaN if it is missing or neither. */
function waitMsOf({ headers: { 'retry-after': after = '' } }: IncomingMessage): number {
  return Math.min(longestWaitMs, /^\d+$/.test(after) ? Number(after) * 1000 : Date.parse(after) - Date.now());
}

/** The statuses that OTLP allows a retry after. */
const retryable = [429, 502, 503, 504];
/** Whether a status means a wrong address or token. The operator can mend those, so the records are kept. */
const isAboutSetup = (status: number): boolean => status < 400 || [401, 403, 404, 405, 407].includes(status);

async function post({ url, token, tls }: Collector, signal: 'logs' | 'traces', json: string): Promise<IncomingMessage> {
  const endpoint = new URL(url);
  endpoint.pathname = `${endpoint.pathname.replace(/(\/v1\/logs)?\/*$/, '')}/v1/${signal}`;
  const request = (endpoint.protocol === 'https:' ? httpsRequest : httpRequest)(endpoint, {
    ...tls,
    method: 'POST',
    agent: false,
    signal: AbortSignal.timeout(timeoutMs),
    headers: {
      authorization: `Bearer ${token.reveal().trim()}`,
      'content-type': 'application/json',
      'content-encoding': 'gzip',
    },
  });
  request.on('error', () => {}).end(gzipSync(json));
  return ((await once(request, 'response')) as [IncomingMessage])[0];
}

/** Resolves once the collector has the records in its queue. If it left some out, gives a sentence that says so. */
async function sendLogs(collector: Collector, json: string, noun: string): Promise<string | undefined> {
  const response = await post(collector, 'logs', json);
  const [status, body] = [response.statusCode!, await text(response)];
  if (status === 401 || status === 403) throw new Error('it refused the token');
  if (status !== 200) {
    const message = `it answered ${status} ${body.trim().slice(0, 100)}`;
    if (retryable.includes(status) && waitMsOf(response) > 0) throw new BusyError(message, waitMsOf(response));
    throw retryable.includes(status) || isAboutSetup(status) ? new Error(message) : new RefusedError(message);
  }
  // A 200 from some other server must not pass for a delivery, which would delete the records.
  if (!response.headers['content-type']?.includes('json')) throw new Error('its answer is not OTLP');
  type Answer = { partialSuccess?: { rejectedLogRecords?: string | number; errorMessage?: string } };
  const { rejectedLogRecords = 0, errorMessage = '' } = (JSON.parse(body || '{}') as Answer).partialSuccess ?? {};
  if (Number(rejectedLogRecords) === 0) return undefined;
  return `The collector rejected ${Number(rejectedLogRecords)} ${noun}. ${errorMessage.slice(0, 200)}`.trim();
}

export function sendPageLoads(collector: Collector, pages: readonly PageLoad[]): Promise<string | undefined> {
  return sendLogs(collector, encodePageLoads(pages), 'page loads');
}

export function sendChecks(collector: Collector, checks: readonly CheckRecord[]): Promise<string | undefined> {
  return sendLogs(collector, encodeChecks(checks), 'certificate checks');
}

/**
 * Sends the visits as traces, without a retry. A collector takes them only if it has `collector.forward`, and does not
 * retry what it forwards either.
 */
export async function sendTraces(collector: Collector, pages: readonly PageLoad[]): Promise<void> {
  await post(collector, 'traces', encodeTraces(pages))
    .then(text)
    .catch(() => {});
}
