// A site, and the visitors who would notice a fault of the edge in front of it.
import assert from 'node:assert/strict';
import { createHash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import http2 from 'node:http2';
import { Agent, request } from 'node:https';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { listen } from './edge.ts';
import { dial } from './visits.ts';

const digest = (chunks: Buffer[]) => createHash('sha256').update(Buffer.concat(chunks)).digest('hex');

/** `/download` trickles until `endDownloads`, an upgraded connection echoes up to a full stop, and any other path is a short page. */
export async function startSite() {
  const downloads = new Set<() => Buffer[]>();
  const server = createServer((request, response) => {
    if (request.url !== '/download') return void response.end(`page of ${request.headers.host}`);
    const sent: Buffer[] = [];
    const timer = setInterval(() => response.write(sent[sent.push(randomBytes(2000)) - 1]), 50).unref();
    downloads.add(() => (clearInterval(timer), response.end(), sent));
  });
  server.on('upgrade', (_, socket) => {
    socket
      .on('error', () => {})
      .write('HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\r\n');
    socket.on('data', (data) => (data.includes('.') ? socket.end(data) : socket.write(data)));
  });
  const { port } = await listen(server);
  function endDownloads() {
    const digests = [...downloads].map((end) => digest(end()));
    downloads.clear();
    return digests;
  }
  return { upstream: `http://127.0.0.1:${port}`, endDownloads };
}

/**
 * Until `stop`: new connections at a steady rate, whether or not the earlier ones were answered; requests on kept
 * HTTP/1.1 and HTTP/2 connections; one download; and one WebSocket. 20,000 rounds of each at most.
 */
export async function startAudience(stack, site, perSecond = 20) {
  const counts = { connections: 0, requests: 0, longestMs: {} as Record<string, number> };
  const startedAt = new Date().toISOString();
  const failures = [];
  let isRunning = true;
  const open = (options = {}) => dial(stack, counts.connections++ % 5000, options);
  async function attempt(what: string, action: () => Promise<unknown>) {
    const started = performance.now();
    counts.requests++;
    await action().catch((error) => failures.push(`${new Date().toISOString()} ${what}: ${error.message}`));
    counts.longestMs[what] = Math.max(counts.longestMs[what] ?? 0, Math.round(performance.now() - started));
  }
  async function rounds(everyMs: number, round: () => unknown) {
    const start = performance.now();
    for (let count = 1; isRunning && count <= 20_000; count++) {
      await round();
      await sleep(Math.max(0, start + count * everyMs - performance.now()));
    }
  }

  const agent = Object.assign(new Agent({ keepAlive: true }), { createConnection: () => open() });
  const get = async (path: string, headers = {}, event = 'response') =>
    once(request({ host: 'shop.example.com', path, headers, agent }).end(), event);
  // Like a browser, it is done at the body's end: an Envoy that has retired closes the connection 6 s later.
  async function newVisit() {
    const options = { host: 'shop.example.com', defaultPort: 443, headers: { 'user-agent': 'visitor/1.0' } };
    const [response] = await once(request({ ...options, createConnection: () => open() }).end(), 'response');
    assert.deepEqual([response.statusCode, await text(response)], [200, 'page of shop.example.com']);
  }
  let session;
  async function overHttp2() {
    if (!session || session.closed) {
      session = http2.connect('https://shop.example.com', { createConnection: () => open({ ALPNProtocols: ['h2'] }) });
      session.on('error', (error) => failures.push(`HTTP/2: ${error.message}`));
    }
    assert.match(await text(session.request({ ':path': '/' })), /^page/);
  }

  const [download] = await get('/download');
  const downloaded = download.toArray().catch((error) => (failures.push(`download: ${error.message}`), []));
  const [, tunnel] = await get('/', { connection: 'upgrade', upgrade: 'websocket' }, 'upgrade');
  const echoed = text(tunnel).catch((error) => `cut: ${error.message}`);
  let said = '';

  const visits = [];
  const loops = Promise.all([
    rounds(1000 / perSecond, () => visits.push(attempt('new', newVisit))),
    rounds(100, () => attempt('kept', async () => assert.match(await text((await get('/'))[0]), /^page/))),
    rounds(100, () => attempt('HTTP/2', overHttp2)),
    rounds(100, () => ((said += `${counts.requests} `), tunnel.write(`${counts.requests} `))),
  ]);
  return {
    startedAt,
    /** Fails if any request did, or the download or the WebSocket lost a byte. */
    async stop() {
      if (!isRunning) return counts;
      isRunning = false;
      await loops;
      await Promise.all(visits);
      const sent = site.endDownloads();
      const received = digest(await downloaded);
      tunnel.write('.');
      const heard = await echoed;
      session?.close();
      agent.destroy();
      assert.deepEqual(failures, []);
      assert.deepEqual([received], sent, 'the download');
      assert.equal(heard, `${said}.`, 'the WebSocket');
      return counts;
    },
  };
}
