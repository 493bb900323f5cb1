import { createServer, type IncomingMessage, type Server, type ServerResponse } from 'node:http';
import { pipeline } from 'node:stream/promises';
import { InputError, messageOf, UserError } from '../../model/errors.ts';
import { decodeText } from '../../model/text.ts';
import { type Access, accessOf, checkAccess } from './access.ts';
import { HttpError, json, type Reply, type Route, type Web } from './route.ts';
import { dashboardRoutes } from './routes/dashboard.ts';
import { healthRoutes } from './routes/health.ts';
import { metricsRoutes } from './routes/metrics.ts';
import { sqlRoutes } from './routes/sql.ts';
import { verdictRoutes } from './routes/verdict.ts';

const routes: readonly Route[] = [
  ...dashboardRoutes,
  ...healthRoutes,
  ...metricsRoutes,
  ...sqlRoutes,
  ...verdictRoutes,
];

const largestBodyBytes = 256 << 10;

const commonHeaders = {
  // Plot writes style elements into its charts.
  'content-security-policy':
    "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
  'x-content-type-options': 'nosniff',
  'referrer-policy': 'same-origin',
  'cross-origin-resource-policy': 'same-origin',
  'cache-control': 'no-store',
};

/** The web app, not yet listening. `log` is told of failures that are not the client's doing. */
export function createWebServer(web: Web, log: (message: string) => void): Server {
  const access = accessOf(web.config.web, web.env);
  return createServer((request, response) => {
    const gone = new AbortController();
    response.once('close', () => response.writableFinished || gone.abort());
    answer(access, web, request, gone.signal)
      .catch((error: unknown) => {
        const isExpected = error instanceof UserError || error instanceof HttpError || gone.signal.aborted;
        if (!isExpected) log(error instanceof Error ? (error.stack ?? error.message) : String(error));
        return failure(error);
      })
      .then((reply) => send(reply, response))
      // The status has been sent. Breaking the connection keeps a partial result from passing for a whole one.
      .catch(() => response.destroy());
  });
}

async function answer(access: Access, web: Web, request: IncomingMessage, signal: AbortSignal): Promise<Reply> {
  const url = request.url?.startsWith('/') ? URL.parse(`http://localhost${request.url}`) : null;
  if (!url) throw new HttpError(400, 'the request target must be a path');
  const atPath = routes.filter(({ path }) =>
    path.endsWith('*') ? url.pathname.startsWith(path.slice(0, -1)) : url.pathname === path,
  );
  const route = atPath.find(({ method }) => method === (request.method === 'HEAD' ? 'GET' : request.method));
  if (!route?.open) checkAccess(access, request.headers);
  if (route) return route.handle({ url, headers: request.headers, signal, text: () => readBody(request) }, web);
  if (atPath.length === 0) throw new HttpError(404, 'there is nothing at this path');
  const allow = atPath.map(({ method }) => method).join(', ');
  throw new HttpError(405, `this path takes ${allow}`, { allow });
}

async function readBody(request: IncomingMessage): Promise<string> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of request.iterator({ destroyOnReturn: false }) as AsyncIterable<Buffer>) {
    bytes += chunk.length;
    if (bytes > largestBodyBytes) throw new HttpError(413, 'the body is over 256 KiB', { connection: 'close' });
    chunks.push(chunk);
  }
  return decodeText(Buffer.concat(chunks), 'the body');
}

function failure(error: unknown): Reply {
  if (error instanceof HttpError) return { ...json({ error: error.message }, error.status), headers: error.headers };
  if (!(error instanceof UserError)) return json({ error: messageOf(error) }, 500);
  return json({ error: error.message, hint: error.hint }, error instanceof InputError ? 400 : 503);
}

async function send({ status = 200, type, body, headers }: Reply, response: ServerResponse): Promise<void> {
  response.writeHead(status, { ...commonHeaders, 'content-type': type, ...headers });
  if (typeof body === 'string' || body instanceof Uint8Array) response.end(body);
  else await pipeline(body, response);
}
