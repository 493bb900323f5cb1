import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { test } from 'node:test';
import { gunzipSync } from 'node:zlib';
import { parsePartialConfig } from '../../../model/config/index.ts';
import { Secret } from '../../../model/secret.ts';
import { Outbox } from '../../../probes/agent/outbox.ts';
import { errorTypeOf } from '../../../probes/delivery/otlp.ts';
import { encodeTraces } from '../../../probes/delivery/trace.ts';
import { scratchDir } from '../../support/basics.ts';
import { checkRecord } from '../../support/checks.ts';

const plain = (attributes) => Object.fromEntries(attributes.map(({ key, value }) => [key, Object.values(value)[0]]));

/** An agent's outbox, and a collector that gives `answers` first and then takes everything. */
async function startOutbox(t, answers: [number, object][] = []) {
  const seen = { requests: 0, records: [] };
  const server = createServer(async (request, response) => {
    const { resourceLogs = [] } = JSON.parse(String(gunzipSync(await buffer(request))));
    const [status, headers] = answers[seen.requests++] ?? [200, {}];
    const records = resourceLogs.flatMap(({ scopeLogs }) => scopeLogs[0].logRecords);
    if (status === 200) seen.records.push(...records.map(({ attributes }) => plain(attributes)));
    response.writeHead(status, { 'content-type': 'application/json', ...headers }).end('{}');
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.after(() => server.close());
  const collector = { url: `http://127.0.0.1:${(server.address() as any).port}`, token: new Secret('t') };
  const config = parsePartialConfig('{}', join(scratchDir(), 'firstflight.yaml'));
  const plan: any = { settings: config.probes, target: 'https://shop.example.com/', entrances: [{}] };
  return {
    seen,
    plan,
    outbox: new Outbox(
      config,
      () => collector,
      () => {},
      { isAgent: true },
    ),
  };
}

test('Retry-After is obeyed, in seconds or as a date, for ten minutes at most, and nothing is lost', async (t) => {
  let nowMs = 0;
  t.mock.method(performance, 'now', () => nowMs);
  for (const [after, waitMs] of [
    ['30', 30_000],
    [new Date(Date.now() + 300_000).toUTCString(), 300_000],
    ['86400', 600_000],
  ] as const) {
    const { seen, outbox } = await startOutbox(t, [[429, { 'retry-after': after }]]);
    outbox.keepChecks([checkRecord()]);
    for (const stepMs of [0, waitMs / 2]) {
      nowMs += stepMs;
      assert.match(await outbox.deliver(), /answered 429/);
    }
    assert.equal(seen.requests, 1);
    nowMs += waitMs / 2;
    assert.deepEqual([await outbox.deliver(), seen.records.length], [undefined, 1]);
  }
  const { outbox } = await startOutbox(t, [[503, { 'retry-after': 'soon' }]]);
  outbox.keepChecks([checkRecord()]);
  assert.deepEqual([await outbox.deliver(), await outbox.deliver()], ['it answered 503 {}', undefined]);
});

test('a picture is sent with each new error and each new outage, on the page that failed', async (t) => {
  const { seen, plan, outbox } = await startOutbox(t);
  for (const [index, error] of [
    '500 on /order/17',
    '500 on /order/18',
    'no button',
    undefined,
    'no button',
  ].entries()) {
    const pages = [error ?? null, null].map((error) => ({ time_ms: 1, error }));
    const screenshot = error && Buffer.from(`picture ${index}`);
    const visit = { id: randomUUID(), journey: 'cart', browser: 'chromium', arm: null, pages, error, screenshot };
    outbox.keep(visit as any, plan, 60_000);
    await outbox.deliver();
  }
  const failed = seen.records.filter((record) => !record['firstflight.ok']);
  assert.deepEqual(
    failed.map((record) => atob(record['firstflight.screenshot_jpeg'] ?? '')),
    ['picture 0', '', 'picture 2', 'picture 4'],
  );
});

test("a page's span is an HTTP client span, as the semantic conventions define it", () => {
  const spanOf = (page: object) => {
    const full = { time_ms: 1, source: 'probe', visit_id: randomUUID(), ok: true, load_us: 5, method: 'GET', ...page };
    const [, { name, kind, status, attributes }] = JSON.parse(encodeTraces([full as any])).resourceSpans[0]
      .scopeSpans[0].spans;
    return { name, kind, status, ...plain(attributes) };
  };
  const url = 'https://shop.example.com/orders/17';
  const usual = {
    ...{ name: 'GET', kind: 3, status: undefined, 'http.request.method': 'GET', 'url.full': url },
    ...{ 'server.address': 'shop.example.com', 'server.port': '443' },
  };
  assert.deepEqual(spanOf({ url, status: 200, ok: false, error: 'step 2 (click): no such button' }), {
    ...usual,
    'http.response.status_code': '200',
  });
  assert.deepEqual(spanOf({ url, method: 'POST', status: 503, ok: false, error: 'HTTP status 503' }), {
    ...usual,
    ...{ name: 'POST', 'http.request.method': 'POST', 'http.response.status_code': '503' },
    ...{ status: { code: 2 }, 'error.type': '503' },
  });
  const error = 'step 1 (goto): net::ERR_CONNECTION_REFUSED';
  assert.deepEqual(spanOf({ url: 'https://[::1]:8443/', method: undefined, load_us: null, ok: false, error }), {
    ...{ name: 'HTTP', kind: 3, 'http.request.method': '_OTHER', 'url.full': 'https://[::1]:8443/' },
    ...{ 'server.address': '::1', 'server.port': '8443' },
    ...{ status: { code: 2, message: error }, 'error.type': 'net::ERR_CONNECTION_REFUSED' },
  });
  assert.deepEqual(
    ['SEC_ERROR_EXPIRED_CERTIFICATE', 'no page was asked for within 30 s', 'order 17 is missing'].map(errorTypeOf),
    ['SEC_ERROR_EXPIRED_CERTIFICATE', 'timeout', '_OTHER'],
  );
  const stalled = 'the page did not finish loading: for 30 s, https://shop.example.com/a.png did not answer';
  // The first is how the beacon words a status.
  assert.deepEqual(['HTTP 503', stalled].map(errorTypeOf), ['503', 'timeout']);
});
