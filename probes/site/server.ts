import { once } from 'node:events';
import { createServer, type IncomingMessage, type OutgoingHttpHeaders, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import type { Address } from '../../model/address.ts';
import { noise, renderImage, renderPage } from './pages.ts';
import { notFound, routes } from './routes.ts';

const largestPageBytes = 16 * 1024 * 1024;
const largestFormBytes = 4096;

export interface SiteOptions {
  /** HTML for the head of every page, such as the beacon's script tag. */
  readonly head?: string;
}

export interface Site {
  readonly address: Address;
  stop(): Promise<void>;
}

const pageHeaders = { 'content-type': 'text/html; charset=utf-8', 'cache-control': 'no-store' };

let filler: Buffer = Buffer.alloc(0);

function bytesOf(length: number): Buffer {
  if (filler.length < length) filler = noise('filler', length);
  return filler.subarray(0, length);
}

async function readForm(request: IncomingMessage): Promise<URLSearchParams | undefined> {
  let text = '';
  for await (const part of request) if (text.length <= largestFormBytes) text += String(part);
  return text.length > largestFormBytes ? undefined : new URLSearchParams(text);
}

async function answer(request: IncomingMessage, response: ServerResponse, options: SiteOptions): Promise<void> {
  // Node leaves the body out of an answer to HEAD.
  const send = (status: number, headers: OutgoingHttpHeaders, body: Buffer = Buffer.alloc(0)): void =>
    void response.writeHead(status, { ...headers, 'content-length': body.length }).end(body);
  const path = (request.url ?? '/').split('?')[0]!;
  const method = request.method === 'HEAD' ? 'GET' : request.method;

  const size = Number(/^\/bytes\/(\d+)$/.exec(path)?.[1]);
  if (method === 'GET' && size <= largestPageBytes) {
    return send(200, { 'content-type': 'application/octet-stream', 'cache-control': 'no-store' }, bytesOf(size));
  }
  if (method === 'GET' && /^\/images\/\w+\/\d\.png$/.test(path)) {
    return send(200, { 'content-type': 'image/png', 'cache-control': 'max-age=3600' }, renderImage(path));
  }

  const form = await readForm(request);
  if (!form) return send(413, {});
  const cookies = new URLSearchParams((request.headers.cookie ?? '').replace(/;\s*/g, '&'));
  const reply = routes.get(`${method} ${path}`)?.({ form, cookies }) ?? notFound;
  if (reply.cookie) {
    const [name, value] = reply.cookie;
    const expiry = value === '' ? '; Max-Age=0' : '';
    response.setHeader('set-cookie', `${name}=${encodeURIComponent(value)}; Path=/; HttpOnly; SameSite=Lax${expiry}`);
  }
  if ('location' in reply) send(303, { location: reply.location });
  else send(reply.status ?? 200, pageHeaders, renderPage(reply.page, options.head));
}

/** The test site, for any of Node's HTTP servers. */
export function siteHandler(options: SiteOptions = {}): (request: IncomingMessage, response: ServerResponse) => void {
  return (request, response) => void answer(request, response, options).catch(() => response.destroy());
}

/** Serves the test site over plain HTTP. Port 0 picks a free one. */
export async function startSite({ host, port }: Address, options: SiteOptions = {}): Promise<Site> {
  // The edge closes idle connections. If the site did, a request could cross with the close and fail.
  const server = createServer({ keepAliveTimeout: 0 }, siteHandler(options));
  await once(server.listen({ port, host, backlog: 4096 }), 'listening');
  return {
    address: { host, port: (server.address() as AddressInfo).port },
    async stop() {
      const closed = once(server.close(), 'close');
      server.closeAllConnections();
      await closed;
    },
  };
}
