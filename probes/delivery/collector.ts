import { once } from 'node:events';
import { type IncomingMessage, request as httpRequest } from 'node:http';
import { request as httpsRequest } from 'node:https';
import { text } from 'node:stream/consumers';
import type { ConnectionOptions } from 'node:tls';
import { gzipSync } from 'node:zlib';
import type { Secret } from '../../model/secret.ts';
import { encodePageLoads, type PageLoad } from './page-load.ts';

export interface Collector {
  /** An OTLP/HTTP endpoint, with or without /v1/logs. */
  readonly url: string;
  readonly token: Secret;
  readonly tls?: ConnectionOptions;
}

const timeoutMs = 15_000;

/** Resolves once the collector has the pages in its queue. */
export async function sendPageLoads({ url, token, tls }: Collector, pages: readonly PageLoad[]): Promise<void> {
  const endpoint = new URL(url);
  endpoint.pathname = `${endpoint.pathname.replace(/(\/v1\/logs)?\/*$/, '')}/v1/logs`;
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
  request.on('error', () => {}).end(gzipSync(encodePageLoads(pages)));
  const [response] = (await once(request, 'response')) as [IncomingMessage];
  const body = await text(response);
  if (response.statusCode === 401 || response.statusCode === 403) throw new Error('it refused the token');
  if (response.statusCode !== 200) throw new Error(`it answered ${response.statusCode} ${body.trim().slice(0, 100)}`);
  // Some other server's 200 must not cost the results.
  if (!response.headers['content-type']?.includes('json')) throw new Error('its answer is not OTLP');
}
