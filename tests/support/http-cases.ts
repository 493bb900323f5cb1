// Unusual HTTP/1.1 that nginx passes, and so the edge must. tests/long holds the same list against nginx itself.
import assert from 'node:assert/strict';
import { createServer } from 'node:net';
import { buffer } from 'node:stream/consumers';
import { dial, listen } from './edge.ts';

const lines = (count: number, line: (index: number) => string) =>
  Array.from({ length: count }, (_, index) => `${line(index)}\r\n`).join('');
const ok = (headers = '', status = '200 OK') => `HTTP/1.1 ${status}\r\n${headers}Content-Length: 2\r\n\r\nok`;
const chunked = 'Transfer-Encoding: chunked\r\n';
const hints = (file: string) => `HTTP/1.1 103 Early Hints\r\nLink: </${file}>; rel=preload\r\n\r\n`;

interface Case {
  line?: string;
  headers?: string;
  body?: string;
  reply?: string;
  siteSees?: RegExp;
  visitorSees?: RegExp;
  /** The edge passes it, and nginx does not. */
  beyondNginx?: true;
  /** What the edge answers where no setting of Envoy's helps. docs/edge.md lists these. */
  edgeAnswers?: RegExp;
}

export const httpCases: Record<string, Case> = {
  '900 request headers': { headers: lines(900, (index) => `X-${index}: 1`), siteSees: /X-899: 1/ },
  '28 kB of request headers': {
    headers: lines(4, (index) => `X-${index}: ${'a'.repeat(7000)}`),
    siteSees: /X-3: a{7000}/,
  },
  '100 kB of cookies': { headers: `Cookie: a=${'a'.repeat(100_000)}\r\n`, siteSees: /a{100000}/, beyondNginx: true },
  'a path of 8,000 bytes': { line: `GET /${'a'.repeat(8000)} HTTP/1.1`, siteSees: /\/a{8000} / },
  'raw UTF-8 in the path and the query': {
    line: 'GET /caf\xc3\xa9?q=\xc3\xa9 HTTP/1.1',
    siteSees: /caf\xc3\xa9\?q=\xc3\xa9/,
    edgeAnswers: /^HTTP\/1.1 400 /,
  },
  'characters that a URL should escape': {
    line: 'GET /a|b^{c}"?d=[e]\\`<> HTTP/1.1',
    siteSees: /\/a\|b\^\{c\}"\?d=\[e\]\\`<>/,
  },
  'a fragment': { line: 'GET /a#b HTTP/1.1', siteSees: /^GET \/a/ },
  'a whole URL as the target': { line: 'GET https://localhost/a HTTP/1.1', siteSees: /^GET \/a / },
  'a method of WebDAV': { line: 'PROPFIND / HTTP/1.1', siteSees: /^PROPFIND / },
  "a method of the site's own": { line: 'BAN / HTTP/1.1', siteSees: /^BAN / },
  'a GET with a body': { headers: 'Content-Length: 4\r\n', body: 'body', siteSees: /body$/ },
  'an empty header, and Latin-1': {
    headers: 'X-Empty:\r\nX-Name: Ren\xe9\r\n',
    siteSees: /X-Empty: ?\r\nX-Name: Ren\xe9/,
  },
  'the case of header names': {
    headers: 'SOAPAction: a\r\n',
    reply: ok('X-API-Key: b\r\n'),
    siteSees: /SOAPAction/,
    visitorSees: /X-API-Key/,
  },
  'an offer to upgrade to TLS': { headers: 'Connection: Upgrade\r\nUpgrade: TLS/1.2\r\n' },
  'an offer to upgrade to HTTP/2': {
    headers: 'Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABk\r\n',
  },
  'a WebSocket that the site refuses': {
    headers: 'Connection: Upgrade\r\nUpgrade: WebSocket\r\n',
    reply: ok('', '401 Unauthorized'),
    siteSees: /upgrade: websocket/i,
    visitorSees: /^HTTP\/1.1 401 [^]*ok$/,
  },
  'Expect, at a site that knows nothing of it': {
    line: 'PUT / HTTP/1.1',
    headers: 'Expect: 100-continue\r\nContent-Length: 4\r\n',
    body: 'body',
    siteSees: /body$/,
    visitorSees: /200 OK[^]*ok$/,
  },
  "a request's trailers": {
    line: 'POST / HTTP/1.1',
    headers: chunked,
    body: '1\r\na\r\n0\r\nX-Sum: 1\r\n\r\n',
    siteSees: /X-Sum: 1/i,
    beyondNginx: true,
  },
  "a response's trailers": {
    headers: 'TE: trailers\r\n',
    reply: `HTTP/1.1 200 OK\r\n${chunked}\r\n2\r\nok\r\n0\r\ngrpc-status: 0\r\n\r\n`,
    visitorSees: /ok\r\n0\r\ngrpc-status: 0/,
  },
  'Early Hints': { reply: hints('a.css') + ok(), visitorSees: /^HTTP\/1.1 103 [^]*a\.css[^]*200 OK[^]*ok$/ },
  'two Early Hints': { reply: hints('a.css') + hints('b.css') + ok(), visitorSees: /^HTTP\/1.1 103 [^]*200 OK[^]*ok$/ },
  'Early Hints for HTTP/1.0, which has none': {
    line: 'GET / HTTP/1.0',
    reply: hints('a.css') + ok(),
    visitorSees: /^HTTP\/1.. 200 [^]*ok$/,
    edgeAnswers: /^HTTP\/1.0 103 /,
  },
  '300 cookies to set': {
    reply: ok(lines(300, (index) => `Set-Cookie: c${index}=1`)),
    visitorSees: /c298=1\r\nSet-Cookie: c299=1/,
  },
  '120 kB of response headers': {
    reply: ok(`Content-Security-Policy: ${'a'.repeat(120_000)}\r\n`),
    visitorSees: /a{120000}/,
  },
  "a status and a reason of the site's own": { reply: ok('', '999 Go Away'), visitorSees: /^HTTP\/1.1 999 Go Away/ },
  'a response that ends with the connection': {
    reply: 'HTTP/1.0 200 OK\r\n\r\nok',
    visitorSees: /^HTTP\/1.1 200 [^]*ok/,
  },
  'a response with bare line feeds': { reply: 'HTTP/1.1 200 OK\nContent-Length: 2\n\nok' },
  'a 204 with a length': {
    reply: 'HTTP/1.1 204 No Content\r\nContent-Length: 0\r\n\r\n',
    visitorSees: /^HTTP\/1.1 204 /,
  },
  'a 204 that calls itself chunked': {
    reply: `HTTP/1.1 204 No Content\r\n${chunked}\r\n`,
    visitorSees: /^HTTP\/1.1 204 /,
    edgeAnswers: /^HTTP\/1.1 502 /,
  },
  'a 304 with a length': {
    reply: 'HTTP/1.1 304 Not Modified\r\nContent-Length: 9\r\n\r\n',
    visitorSees: /^HTTP\/1.1 304 /,
  },
  'an underscore in a response header': { reply: ok('X_Token: 1\r\n'), visitorSees: /X_Token: 1/ },
};

/** A site that answers each case with its bytes. `check` sends a case through the proxy at `address`. */
export async function startCaseSite() {
  const all = Object.values(httpCases);
  const seen = new Map<Case, string>();
  const server = createServer((socket) => {
    let request = '';
    socket
      .setEncoding('latin1')
      .on('error', () => {})
      .on('data', (text) => {
        request += text;
        const one = all[Number(/x-case: (\d+)\r\n/i.exec(request)?.[1])];
        const end = /chunked/.test(request) ? /\r\n0\r\n(.+\r\n)*\r\n$/ : one?.body ? /\r\n\r\n[^]+$/ : /\r\n\r\n$/;
        if (!one || !end.test(request)) return;
        seen.set(one, request);
        socket.end(one.reply ?? ok(), 'latin1');
      });
  });
  async function check(address, ca: string, one: Case, instead?: RegExp) {
    const {
      line = 'GET / HTTP/1.1',
      headers = '',
      body = '',
      siteSees = /^/,
      visitorSees = /^HTTP\/1.1 200 [^]*ok$/,
    } = one;
    const socket = await dial(address, { ca });
    const own = `Host: localhost\r\nX-Case: ${all.indexOf(one)}\r\n`;
    socket.write(`${line}\r\n${own}${headers}Connection: close\r\n\r\n${body}`, 'latin1');
    assert.match((await buffer(socket)).toString('latin1'), instead ?? visitorSees);
    if (!instead) assert.match(seen.get(one), siteSees);
  }
  return { upstream: `http://127.0.0.1:${(await listen(server)).port}`, check };
}
