import { existsSync, readFileSync } from 'node:fs';
import { createRequire, stripTypeScriptTypes } from 'node:module';
import { dirname, join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { packagePath } from '../../../infra/files.ts';
import { whileStoreAnswers } from '../../../store/watchdog.ts';
import { HttpError, json, type Reply, type Web, type WebRequest, type Route } from '../route.ts';
import { loadView, type ViewName, views } from '../views/index.ts';
import { readScreenshot } from '../views/screenshots.ts';
import { viewFilterNames } from '../views/view.ts';

const notFound = new HttpError(404, 'there is nothing at this path');
const script = 'text/javascript; charset=utf-8';
const nameIn = ({ url }: WebRequest): string => url.pathname.replace(/^(\/api)?\/\w+\//, '');

/** The path of a library's browser bundle, which neither package exports. */
function bundleOf(name: 'plot' | 'd3'): string {
  const plot = createRequire(import.meta.url).resolve('@observablehq/plot');
  if (name === 'plot') return join(dirname(plot), '../dist/plot.umd.min.js');
  return join(dirname(createRequire(plot).resolve('d3')), '../dist/d3.min.js');
}

/** The browser's code is served from its sources, with the types blanked out. */
function readAsset(name: string): { type: string; body: string } {
  if (name === 'plot.js' || name === 'd3.js') {
    return { type: script, body: readFileSync(bundleOf(name === 'd3.js' ? 'd3' : 'plot'), 'utf8') };
  }
  const file = packagePath('app/web/client', name);
  if (!/^[a-z-]+\.(ts|css)$/.test(name) || !existsSync(file)) throw notFound;
  const source = readFileSync(file, 'utf8');
  if (name.endsWith('.css')) return { type: 'text/css; charset=utf-8', body: source };
  const code = stripTypeScriptTypes(source);
  return {
    type: script,
    body: code.replace("import * as Plot from '@observablehq/plot';", 'const { Plot } = window;'),
  };
}

const assets = new Map<string, { type: string; body: string; gzipped: Buffer }>();

function asset(request: WebRequest): Reply {
  const name = nameIn(request);
  if (!assets.has(name)) {
    const read = readAsset(name);
    assets.set(name, { ...read, gzipped: gzipSync(read.body) });
  }
  const { type, body, gzipped } = assets.get(name)!;
  const takesGzip = /\bgzip\b/.test(request.headers['accept-encoding'] ?? '');
  return takesGzip ? { type, body: gzipped, headers: { 'content-encoding': 'gzip' } } : { type, body };
}

const shell = (): Reply => ({
  type: 'text/html; charset=utf-8',
  body: readFileSync(packagePath('app/web/client/index.html')),
});

export const dashboardRoutes: Route[] = [
  ...['/', '/rollout', '/compare', '/browsers', '/monitor', '/sql', '/health'].map((path): Route => ({
    method: 'GET',
    path,
    handle: shell,
  })),
  { method: 'GET', path: '/assets/*', handle: asset },
  {
    method: 'GET',
    path: '/api/views/*',
    async handle(request: WebRequest, web: Web): Promise<Reply> {
      const name = nameIn(request);
      if (!Object.hasOwn(views, name)) throw notFound;
      const filters = Object.fromEntries(
        viewFilterNames.map((key) => [key, request.url.searchParams.get(key) ?? undefined]),
      );
      return json(await loadView(name as ViewName, web, filters, request.signal));
    },
  },
  {
    method: 'GET',
    path: '/screenshots/*',
    async handle(request: WebRequest, web: Web): Promise<Reply> {
      const body = await whileStoreAnswers(
        web.admin,
        (signal) => readScreenshot(web, nameIn(request), signal),
        request.signal,
      );
      if (!body) throw notFound;
      return { type: 'image/jpeg', body, headers: { 'cache-control': 'private, max-age=3600' } };
    },
  },
];
