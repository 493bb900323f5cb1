import type { HTTPRequest, Page } from 'puppeteer-core';
import type { RecordedRequest } from '../../model/visit.ts';
import { isBlocked, type Route } from './engine.ts';
import { connectionFacts } from './timing.ts';

interface Stamps {
  readonly pageIndex: number;
  readonly startMs: number;
  responseMs?: number;
  endMs?: number;
}

/** The newest are kept, since a failure lies at the end. */
const mostRequests = 1000;

/** The wall clock, finer than a millisecond. */
export function nowMs(): number {
  const fine = performance.timeOrigin + performance.now();
  // The fine clock does not follow when the system's is set.
  return Math.abs(fine - Date.now()) < 2 ? fine : Date.now();
}

/** Why the request got no answer, if it is known to have failed. */
export function failureOf(request: HTTPRequest, route: Route | undefined): string | undefined {
  const { host, hostname } = new URL(request.url());
  // A service worker can answer for any host. Firefox's gate refuses with 403.
  const isAnswered = ![undefined, 403].includes(request.response()?.status());
  if (route && !isAnswered && isBlocked(route, hostname))
    return `${host} is not one of the site's names: list it in probes.allow_hosts`;
  return request.failure()?.errorText;
}

/** Notes every request of a tab, for a waterfall and to explain a failure. */
export class RequestLog {
  readonly #requests = new Map<HTTPRequest, Stamps>();
  readonly #route: Route | undefined;
  #pageIndex = -1;

  constructor(page: Page, route: Route | undefined) {
    this.#route = route;
    const stamp = (request: HTTPRequest, name: 'responseMs' | 'endMs'): void => {
      const stamps = this.#requests.get(request);
      if (stamps) stamps[name] ??= nowMs();
    };
    page.on('request', (request) => {
      if (!/^https?:/.test(request.url())) return;
      const isDocument = request.isNavigationRequest() && request.frame() === page.mainFrame();
      if (isDocument && request.redirectChain().length === 0) this.#pageIndex++;
      this.#requests.set(request, { pageIndex: Math.max(0, this.#pageIndex), startMs: nowMs() });
      if (this.#requests.size > mostRequests) this.#requests.delete(this.#requests.keys().next().value!);
    });
    page.on('response', (response) => stamp(response.request(), 'responseMs'));
    for (const event of ['requestfinished', 'requestfailed'] as const)
      page.on(event, (request) => stamp(request, 'endMs'));
  }

  requests(): RecordedRequest[] {
    return [...this.#requests].map(([request, { pageIndex, startMs, responseMs, endMs }]) => {
      const since = (ms: number | undefined): number | null =>
        ms ? Math.max(0, Math.round((ms - startMs) * 1000)) : null;
      const { origin, pathname } = new URL(request.url());
      const { connect_us, tls_us } = connectionFacts(request.response());
      return {
        time_ms: startMs,
        method: request.method(),
        url: origin + pathname,
        page_index: pageIndex,
        status: request.response()?.status() ?? null,
        content_type: request.response()?.headers()['content-type']?.slice(0, 100) ?? null,
        connect_us,
        tls_us,
        response_us: since(responseMs),
        duration_us: since(endMs),
        error: failureOf(request, this.#route) ?? null,
      };
    });
  }

  /** What the page in view failed to load, as the end of a sentence. Empty if nothing that could matter did. */
  missing(): string {
    const failed = this.requests().filter(
      ({ page_index, url, error, status }) =>
        page_index === this.#pageIndex &&
        !/\.(ico|png|jpe?g|gif|svg|webp|avif|woff2?)$/.test(url) &&
        (error === null ? (status ?? 0) >= 400 : !/ABORTED/.test(error)),
    );
    const [first] = failed;
    const others = failed.length > 1 ? `, and ${failed.length - 1} more failed` : '';
    return first ? `; ${first.url} did not load (${first.error ?? `HTTP status ${first.status}`})${others}` : '';
  }
}
