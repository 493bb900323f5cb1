import type { RecordedRequest } from '../../model/visit.ts';
import type { VisitResult } from './prober.ts';
import { labelOf } from './report.ts';

/** HAR has -1 for what does not apply. */
const ms = (micros: number | null | undefined): number => (typeof micros === 'number' ? micros / 1000 : -1);
const unrecorded = { httpVersion: '', cookies: [], headers: [], headersSize: -1, bodySize: -1 };

function entryOf(request: RecordedRequest, visitId: string): object {
  const { connect_us, tls_us, response_us, duration_us } = request;
  // HAR counts the TLS handshake into `connect`.
  const connecting = (connect_us ?? 0) + (tls_us ?? 0);
  const answered = Math.max(connecting, response_us ?? duration_us ?? 0);
  const ended = Math.max(answered, duration_us ?? 0);
  return {
    pageref: `${visitId}/${request.page_index}`,
    startedDateTime: new Date(request.time_ms).toISOString(),
    time: ms(ended),
    request: { ...unrecorded, method: request.method, url: request.url, queryString: [] },
    response: {
      ...unrecorded,
      status: request.status ?? 0,
      statusText: '',
      content: { size: -1, mimeType: request.content_type ?? '' },
      redirectURL: '',
      _error: request.error ?? undefined,
    },
    cache: {},
    timings: {
      connect: ms(connecting || null),
      ssl: ms(tls_us),
      send: 0,
      wait: ms(answered - connecting),
      receive: ms(ended - answered),
    },
  };
}

/** The visits as HAR 1.2. Headers, cookies, queries and bodies are left out, since any of them may hold a secret. */
export function harOf(visits: readonly VisitResult[], version: string): string {
  const pages = visits.flatMap((visit) =>
    visit.pages.map((page, index) => ({
      id: `${visit.id}/${index}`,
      title: page.url ?? '',
      startedDateTime: new Date(page.time_ms).toISOString(),
      pageTimings: { onLoad: ms(page.load_us) },
      comment: [labelOf(visit), page.error].filter(Boolean).join(': '),
    })),
  );
  const entries = visits.flatMap(({ id, requests = [] }) => requests.map((request) => entryOf(request, id)));
  return JSON.stringify({ log: { version: '1.2', creator: { name: 'firstflight', version }, pages, entries } });
}
