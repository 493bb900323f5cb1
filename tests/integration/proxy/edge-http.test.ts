// What worked without the edge works through it.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import http2 from 'node:http2';
import { request } from 'node:https';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { after, test } from 'node:test';
import { anyBut } from '../../../proxy/config/protocols.ts';
import { scratchDir } from '../../support/basics.ts';
import { labChain } from '../../support/certs.ts';
import { listen, startEdge } from '../../support/edge.ts';
import { httpCases, startCaseSite } from '../../support/http-cases.ts';

const site = await startCaseSite();
const plain = await startEdge({ edge: { upstream: site.upstream } });
after(plain.stop);
for (const [name, one] of Object.entries(httpCases))
  test(name, () => site.check(plain.at(), plain.ca, one, one.edgeAnswers));

const chain = await labChain('ECDSA-P256');
const upstream_ca = join(scratchDir(), 'roots.pem');
writeFileSync(upstream_ca, chain.rootPem);
const both = http2.createSecureServer({ cert: chain.fullchainPem, key: chain.keyPem, allowHTTP1: true });
both.on('request', (incoming, response) => {
  if (incoming.url === '/hints') response.writeEarlyHints({ link: '</a.css>; rel=preload' });
  if (incoming.url !== '/Echo/Chat')
    return void response.end(`${incoming.httpVersion} ${incoming.headers.cookie ?? ''}`);
  response.setHeader('content-type', 'application/grpc');
  response.addTrailers({ 'grpc-status': '0', version: incoming.httpVersion, 'saw-te': incoming.headers.te });
  incoming.pipe(response);
});
both.on('upgrade', ({ headers }, socket) =>
  socket.end(`HTTP/1.1 101 Switching Protocols\r\nconnection: upgrade\r\nupgrade: ${headers.upgrade}\r\n\r\n`),
);
const upstream = `https://127.0.0.1:${(await listen(both)).port}`;

for (const [upstream_protocol, version] of [
  ['http1', '1.1'],
  ['http2', '2.0'],
]) {
  test(`with ${upstream_protocol} to the site: cookies, hints, gRPC and upgrades`, async (t) => {
    const edge = await startEdge({
      edge: { upstream, upstream_ca, upstream_protocol, upgrades: ['websocket', 'SPDY/3.1'] },
    });
    const tls = { ca: edge.ca, ...edge.at(), servername: 'localhost' };
    const session = http2.connect('https://localhost', tls);
    t.after(() => (session.destroy(), edge.stop()));

    const cookie = Array.from({ length: 180 }, (_, index) => `c${index}=1`);
    assert.equal(await text(session.request({ cookie })), `${version} ${cookie.join('; ')}`);
    const [hint] = await once(session.request({ ':path': '/hints' }).resume(), 'headers');
    assert.deepEqual([hint[':status'], hint.link], [103, '</a.css>; rel=preload']);

    const call = session.request({
      ':method': 'POST',
      ':path': '/Echo/Chat',
      'content-type': 'application/grpc',
      te: 'trailers',
    });
    call.write('first');
    assert.equal(String(await once(call, 'data')), 'first');
    const [trailers] = await once(call.end().resume(), 'trailers');
    assert.deepEqual([trailers['grpc-status'], trailers.version, trailers['saw-te']], ['0', '2.0', 'trailers']);

    for (const upgrade of ['websocket', 'SPDY/3.1']) {
      const headers = { connection: 'upgrade', upgrade };
      const [answer, socket] = await once(request({ ...tls, headers, agent: false }).end(), 'upgrade');
      socket.destroy();
      assert.equal(answer.headers.upgrade, upgrade);
    }
  });
}

test('the pattern for upgrades to ignore leaves out exactly those that are listed', () => {
  const matches = (words: string[]) => (word: string) => new RegExp(`^${anyBut(words).slice(4)}$`, 'i').test(word);
  const others = ['', 'w', 'we', 'webs', 'websockets', 'xwebsocket', 'spdy/3x1', 'TLS/1.2', 'h2c, websocket'];
  const listed = ['websocket', 'web', 'SPDY/3.1'];
  assert.deepEqual([...others, ...listed, 'WebSocket'].filter(matches(listed)), others);
  assert.ok(matches([])('websocket'));
});
