import { EventEmitter, once } from 'node:events';
import type { BrowserContext, HTTPRequest, Page } from 'puppeteer-core';
import type { RecordedRequest } from '../../model/visit.ts';
import { isBlocked, type Route } from './engine.ts';
import { browserError, isAbort } from './errors.ts';
import { connectionFacts } from './timing.ts';

interface Stamps {
  readonly pageIndex: number;
  readonly startMs: number;
  responseMs?: number;
  endMs?: number;
}

/** The most requests that are kept. The oldest are dropped, since a failure lies at the end. */
const mostRequests = 1000;

/** The wall clock, finer than a millisecond. */
export function nowMs(): number {
  const fine = performance.timeOrigin + performance.now();
  // The monotonic clock does not follow a change of the system's clock.
  return Math.abs(fine - Date.now()) < 2 ? fine : Date.now();
}

/** Why the request got no answer, if it is known to have failed. */
export function failureOf(request: HTTPRequest, route: Route | undefined): string | undefined {
  const { host, hostname } = new URL(request.url());
  // A service worker can answer for any host. In Firefox, host-filter.ts refuses a blocked one with 403.
  const isAnswered = ![undefined, 403].includes(request.response()?.status());
  if (route && !isAnswered && isBlocked(route, hostname))
    return `${host} is not one of the site's names: list it in probes.allow_hosts`;
  const text = request.failure()?.errorText;
  return text && browserError(text);
}

/** Whether it asks for a tab's own document. A pop-up's first request comes before its frame is known. */
export function isForTab(request: HTTPRequest): boolean {
  return request.isNavigationRequest() && !request.frame()?.parentFrame();
}

function addressOf(request: HTTPRequest): string {
  const { origin, pathname } = new URL(request.url());
  return origin + pathname;
}

function listed(first: string, count: number, verb: string): string {
  return count > 1 ? `${first}, and ${count - 1} more ${verb}` : first;
}

/** Notes every request of a visit, in all its tabs: for a waterfall, to explain a failure, and to know when it is idle. */
export class RequestLog {
  /** Emits `request` for a new one, and `change` after anything has happened. */
  readonly events = new EventEmitter<{ request: [HTTPRequest]; change: [] }>();
  readonly #requests = new Map<HTTPRequest, Stamps>();
  readonly #underWay = new Map<HTTPRequest, number>();
  readonly #route: Route | undefined;
  #pageIndex = -1;
  #lastEventMs = -Infinity;

  constructor(context: BrowserContext, route: Route | undefined) {
    this.#route = route;
    const stamp = (request: HTTPRequest, name: 'responseMs' | 'endMs'): void => {
      const stamps = this.#requests.get(request);
      if (stamps) stamps[name] ??= nowMs();
      if (name === 'endMs') this.#underWay.delete(request);
      this.#changed();
    };
    // Under Firefox, Puppeteer gives a request its chain of redirects only after it has announced it.
    context.on('request', (request) => queueMicrotask(() => this.#begin(request)));
    context.on('response', (response) => queueMicrotask(() => stamp(response.request(), 'responseMs')));
    for (const event of ['requestfinished', 'requestfailed'] as const)
      context.on(event, (request) => queueMicrotask(() => stamp(request, 'endMs')));
  }

  #begin(request: HTTPRequest): void {
    if (!/^https?:/.test(request.url())) return;
    if (isForTab(request) && request.redirectChain().length === 0) this.#pageIndex++;
    for (const earlier of request.redirectChain()) this.#underWay.delete(earlier);
    this.#requests.set(request, { pageIndex: Math.max(0, this.#pageIndex), startMs: nowMs() });
    this.#underWay.set(request, performance.now());
    if (this.#requests.size > mostRequests) this.#requests.delete(this.#requests.keys().next().value!);
    this.events.emit('request', request);
    this.#changed();
  }

  #changed(): void {
    this.#lastEventMs = performance.now();
    this.events.emit('change');
  }

  /** When a request last began, was answered or ended, by `performance.now()`. */
  get lastEventMs(): number {
    return this.#lastEventMs;
  }

  /** Resolves at the next change, or after `ms`. */
  async nextChange(ms: number): Promise<void> {
    await once(this.events, 'change', { signal: AbortSignal.timeout(Math.ceil(Math.max(1, ms))) }).catch(() => {});
  }

  /** The requests that have not ended, oldest first. With `youngerThanMs`, only the recent ones. */
  underWay(youngerThanMs = Infinity): HTTPRequest[] {
    const since = performance.now() - youngerThanMs;
    return [...this.#underWay]
      .filter(([request, startMs]) => startMs > since && !request.page()?.isClosed() && !request.frame()?.detached)
      .map(([request]) => request);
  }

  /** Marks the requests of a tab's previous document as ended, since the browser does not always report that. */
  forgetUpTo(document: HTTPRequest, tab: Page): void {
    const { startMs, responseMs = startMs } = this.#requests.get(document) ?? { startMs: 0 };
    for (const request of this.#underWay.keys()) {
      const isOlder = (this.#requests.get(request)?.startMs ?? 0) < responseMs;
      if (request === document || (request.page() === tab && isOlder)) this.#underWay.delete(request);
    }
  }

  requests(): RecordedRequest[] {
    return [...this.#requests].map(([request, { pageIndex, startMs, responseMs, endMs }]) => {
      const since = (ms: number | undefined): number | null =>
        ms ? Math.max(0, Math.round((ms - startMs) * 1000)) : null;
      const { connect_us, tls_us } = connectionFacts(request.response());
      return {
        time_ms: startMs,
        method: request.method(),
        url: addressOf(request),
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

  /** What the visit is waiting for, as a clause. Empty if every request has ended. */
  unanswered(): string {
    const young = new Set(this.underWay(500));
    const waiting = this.underWay().filter((request) => !young.has(request));
    const [first] = waiting.toSorted((a, b) => Number(a.response() !== null) - Number(b.response() !== null));
    if (!first) return '';
    return listed(
      `${addressOf(first)} did not ${first.response() ? 'finish' : 'answer'}`,
      waiting.length,
      'did not end',
    );
  }

  /** What the newest page failed to load or still waits for, as the end of a sentence. Empty if nothing that matters. */
  missing(): string {
    const failed = this.requests().filter(
      ({ page_index, url, error, status }) =>
        page_index === this.#pageIndex &&
        !/\.(ico|png|jpe?g|gif|svg|webp|avif|woff2?)$/.test(url) &&
        ((status ?? 0) >= 400 || (error !== null && !isAbort(error))),
    );
    // A page may well do without another host.
    const first = failed.find(({ error }) => !error?.includes('allow_hosts')) ?? failed[0];
    const cause = first && (first.error === null || isAbort(first.error) ? `HTTP status ${first.status}` : first.error);
    const clauses = [
      first && listed(`${first.url} did not load (${cause})`, failed.length, 'failed'),
      this.unanswered(),
    ];
    return clauses.map((clause) => (clause ? `; ${clause}` : '')).join('');
  }
}
