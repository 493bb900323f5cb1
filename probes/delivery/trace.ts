// A visit as an OpenTelemetry trace: the visit, its steps, the pages that each loaded, and their handshakes.
import { createHash } from 'node:crypto';
import { type AttributeValue, attributesOf, errorTypeOf, serverOf, traceIdOf, unixNanos } from './otlp.ts';
import type { PageLoad } from './page-load.ts';

interface Span {
  /** Unique within the visit. */
  readonly key: string;
  readonly parent?: string;
  readonly name: string;
  readonly startMs: number;
  readonly endMs: number;
  readonly isRequest?: boolean;
  readonly error?: string | null | undefined;
  /** The status of an HTTP error. The span then has no error message. */
  readonly errorStatus?: number | undefined;
  readonly attributes: Readonly<Record<string, AttributeValue>>;
}

const ms = (micros: number | null | undefined): number => (micros ?? 0) / 1000;

const knownMethods = ['CONNECT', 'DELETE', 'GET', 'HEAD', 'OPTIONS', 'PATCH', 'POST', 'PUT', 'TRACE'];

function pageSpans(page: PageLoad, index: number, steps: readonly Span[]): Span[] {
  const step = steps.findLast(({ startMs }) => startMs <= page.time_ms);
  const handshakeMs = page.time_ms + ms(page.connect_us);
  const method = knownMethods.find((known) => known === page.method);
  const span: Span = {
    key: `page ${index}`,
    parent: step?.key ?? 'visit',
    name: method ?? 'HTTP',
    startMs: page.time_ms,
    // A page that never loaded lasts until its step gave up.
    endMs: Math.max(handshakeMs + ms(page.tls_us), page.load_us ? page.time_ms + ms(page.load_us) : (step?.endMs ?? 0)),
    isRequest: true,
    // A page that loaded is not to blame for a step that failed on it.
    error: page.load_us ? null : page.error,
    errorStatus: (page.status ?? 0) >= 400 ? page.status! : undefined,
    attributes: {
      'http.request.method': method ?? '_OTHER',
      ...serverOf(page.url ?? page.target),
      'url.full': page.url ?? page.target,
      'http.response.status_code': page.status,
      'firstflight.first_response_us': page.first_response_us,
      'firstflight.lcp_us': page.lcp_us,
      'firstflight.cls': page.cls,
    },
  };
  if (!page.tls_us) return [span];
  const attributes = {
    'firstflight.connection_id': page.connection_id,
    'firstflight.intended_resumed': page.intended_resumed,
  };
  const times = { startMs: handshakeMs, endMs: handshakeMs + ms(page.tls_us) };
  return [span, { key: `handshake ${index}`, parent: span.key, name: 'TLS handshake', ...times, attributes }];
}

function spansOf(pages: readonly PageLoad[]): Span[] {
  const last = pages.at(-1)!;
  const steps = (pages.find(({ steps }) => steps)?.steps ?? []).map(
    ({ verb, subject, time_ms, duration_us, error }, index): Span => ({
      key: `step ${index}`,
      parent: 'visit',
      name: `${verb} ${subject}`.trim(),
      startMs: time_ms,
      endMs: time_ms + ms(duration_us),
      error,
      attributes: { 'firstflight.step': index + 1 },
    }),
  );
  const inner = [...steps, ...pages.flatMap((page, index) => pageSpans(page, index, steps))];
  const own = ['region', 'journey', 'network', 'device', 'arm', 'target', 'retried', 'agent'] as const;
  const visit: Span = {
    key: 'visit',
    name: `visit ${last.journey}`,
    startMs: Math.min(...inner.map(({ startMs }) => startMs)),
    endMs: Math.max(...inner.map(({ endMs }) => endMs)),
    error: (pages.find(({ ok, steps }) => !ok && steps) ?? pages.findLast(({ ok }) => !ok))?.error,
    attributes: {
      ...Object.fromEntries(own.map((name) => [`firstflight.${name}`, last[name]])),
      'user_agent.name': last.browser,
      'user_agent.version': last.browser_version,
      'user_agent.synthetic.type': 'test',
    },
  };
  return [visit, ...inner];
}

const kinds = { internal: 1, client: 3 };
const failedStatus = 2;

function outcomeOf({ error, errorStatus }: Span): { type?: string; status?: object } {
  if (errorStatus) return { type: String(errorStatus), status: { code: failedStatus } };
  return error ? { type: errorTypeOf(error), status: { code: failedStatus, message: error.toWellFormed() } } : {};
}

/** The JSON body of a POST to /v1/traces. A visit that is sent twice has the same ids both times. */
export function encodeTraces(pages: readonly PageLoad[]): string {
  const spans = [...Map.groupBy(pages, ({ visit_id }) => visit_id)].flatMap(([visitId, visit]) => {
    const idOf = (key: string): string => createHash('sha256').update(`${visitId} ${key}`).digest('hex').slice(0, 16);
    return spansOf(visit).map((span) => {
      const { type, status } = outcomeOf(span);
      return {
        traceId: traceIdOf(visitId),
        spanId: idOf(span.key),
        parentSpanId: span.parent && idOf(span.parent),
        name: span.name.toWellFormed(),
        kind: span.isRequest ? kinds.client : kinds.internal,
        startTimeUnixNano: unixNanos(span.startMs),
        endTimeUnixNano: unixNanos(span.endMs),
        attributes: attributesOf({ ...span.attributes, 'error.type': type }),
        status,
      };
    });
  });
  const resource = { attributes: attributesOf({ 'service.name': 'firstflight.probe' }) };
  return JSON.stringify({ resourceSpans: [{ resource, scopeSpans: [{ scope: { name: 'firstflight' }, spans }] }] });
}
