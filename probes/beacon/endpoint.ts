// The beacon's two URLs. The edge forwards them from the public, and overwrites the x-firstflight-* headers.
import { createHash, randomUUID } from 'node:crypto';
import type { IncomingMessage, RequestListener, ServerResponse } from 'node:http';
import { gzipSync } from 'node:zlib';
import type { BeaconConfig } from '../../model/config/beacon.ts';
import type { PageLoad } from '../delivery/page-load.ts';
import { Limiter } from './limiter.ts';
import { readReport, type Timings } from './report.ts';
import { beaconPaths, beaconScript } from './script.ts';
import { clientTypeOf } from '../../store/naming/user-agent.ts';

const largestReportBytes = 1024;

const statusOf = { accepted: 204, from_probe: 204, invalid: 400, cross_site: 403, too_large: 413, rate_limited: 429 };
export type Outcome = keyof typeof statusOf;
export const outcomes = Object.keys(statusOf) as Outcome[];

export interface Receiver {
  keep(page: PageLoad): void;
  count(outcome: Outcome): void;
}

const header = (request: IncomingMessage, name: string): string => String(request.headers[name] ?? '');

/** The request's body, or undefined as soon as it is too large. */
function readBody(request: IncomingMessage): Promise<string | undefined> {
  return new Promise((resolve, reject) => {
    let body = Buffer.alloc(0);
    request.on('data', (chunk: Buffer) => {
      if (body.length <= largestReportBytes) body = Buffer.concat([body, chunk]);
      if (body.length > largestReportBytes) resolve(undefined);
    });
    request.on('end', () => resolve(body.toString())).on('error', reject);
  });
}

function pageOf(timings: Timings, request: IncomingMessage): PageLoad {
  const client = clientTypeOf(header(request, 'user-agent'));
  // Over another connection the client may be in another arm, after a rollout step or a change of address.
  const isSameConnection = timings.connection_id === header(request, 'x-firstflight-connection');
  const error =
    (timings.status ?? 0) >= 400
      ? `HTTP ${timings.status}`
      : timings.load_us === null
        ? 'left before the load event'
        : null;
  return {
    ...timings,
    time_ms: Date.now(),
    source: 'beacon',
    visit_id: randomUUID(),
    ok: error === null,
    error,
    arm: (isSameConnection && header(request, 'x-firstflight-arm')) || null,
    browser: client?.family ?? null,
    browser_version: client?.version ?? null,
    network: 'real',
    device: 'real',
  };
}

function scriptServer(samplePercent: number): RequestListener {
  const plain = Buffer.from(beaconScript(samplePercent));
  const gzipped = gzipSync(plain, { level: 9 });
  // The same for every visitor, so it identifies nobody.
  const etag = `W/"${createHash('sha256').update(plain).digest('base64url').slice(0, 16)}"`;
  const caching = { etag, 'cache-control': 'public, max-age=3600', vary: 'accept-encoding' };
  return (request, response) => {
    if (header(request, 'if-none-match').includes(etag)) return void response.writeHead(304, caching).end();
    const takesGzip = /\bgzip\b(?!\s*;\s*q=0(\.0*)?\s*(,|$))/.test(header(request, 'accept-encoding'));
    const body = takesGzip ? gzipped : plain;
    response.writeHead(200, {
      ...caching,
      ...(takesGzip && { 'content-encoding': 'gzip' }),
      'content-type': 'text/javascript; charset=utf-8',
      'content-length': body.length,
      'x-content-type-options': 'nosniff',
    });
    response.end(body);
  };
}

export function beaconEndpoint(config: BeaconConfig, receiver: Receiver): RequestListener {
  const limiter = new Limiter(config);
  const serveScript = scriptServer(config.sample_percent);

  async function receive(request: IncomingMessage): Promise<Outcome> {
    // Probes write their own rows, and are no visitors.
    if (header(request, 'x-firstflight-source') === 'probe') return 'from_probe';
    if (!['', 'same-origin'].includes(header(request, 'sec-fetch-site'))) return 'cross_site';
    if (!limiter.admits(header(request, 'x-firstflight-client'))) return 'rate_limited';
    const body = await readBody(request);
    if (body === undefined) return 'too_large';
    const timings = readReport(body);
    if (!timings) return 'invalid';
    receiver.keep(pageOf(timings, request));
    return 'accepted';
  }

  const end = (response: ServerResponse, status: number, headers: Record<string, string> = {}): void =>
    void response.writeHead(status, { 'cache-control': 'no-store', ...headers }).end();

  return (request, response) => {
    const path = request.url?.split('?')[0];
    const allowed = path === beaconPaths.script ? ['GET', 'HEAD'] : path === beaconPaths.report ? ['POST'] : undefined;
    if (!allowed) return end(response, 404);
    if (!allowed.includes(request.method ?? '')) return end(response, 405, { allow: allowed.join(', ') });
    if (path === beaconPaths.script) return serveScript(request, response);
    receive(request).then(
      (outcome) => {
        receiver.count(outcome);
        end(response, statusOf[outcome]);
      },
      () => response.destroy(),
    );
  };
}
