import { EventEmitter, once } from 'node:events';
import type { HTTPRequest, Page } from 'puppeteer-core';
import type { Route } from './engine.ts';
import { readVitals, type Vitals } from './in-page.ts';
import { failureOf, nowMs } from './requests.ts';
import { type ConnectionFacts, connectionFacts, unknownConnection } from './timing.ts';

export interface RecordedPage extends ConnectionFacts {
  readonly time_ms: number;
  readonly url: string | null;
  readonly status: number | null;
  readonly intended_resumed: boolean | null;
  readonly first_response_us: number | null;
  readonly load_us: number | null;
  readonly lcp_us?: number | null;
  readonly cls?: number | null;
  readonly error: string | null;
}

/** The row of a visit that failed without a page. */
export function failedPage(error: string): RecordedPage {
  const unknown = { url: null, status: null, intended_resumed: null, first_response_us: null, load_us: null };
  return { ...unknownConnection, ...unknown, time_ms: Date.now(), error };
}

interface DocumentTiming {
  readonly url: string | undefined;
  readonly origin: number;
  readonly responseStart: number;
  readonly loadEventStart: number;
}

/** One request for the main frame's document. A redirect makes another. */
interface Navigation {
  readonly request: HTTPRequest;
  readonly timeMs: number;
  readonly onNewConnection: boolean;
  timing?: DocumentTiming;
  vitals?: Vitals;
}

function readDocumentTiming(): DocumentTiming {
  const [entry] = performance.getEntriesByType('navigation') as PerformanceNavigationTiming[];
  return {
    url: entry?.name.split('#')[0],
    origin: performance.timeOrigin,
    responseStart: entry?.responseStart ?? 0,
    loadEventStart: entry?.loadEventStart ?? 0,
  };
}

const micros = (ms: number | undefined): number | null => (ms ? Math.round(ms * 1000) : null);
const hasNoDocument = (request: HTTPRequest): boolean => [204, 205].includes(request.response()?.status() ?? 0);

function problemOf(request: HTTPRequest, route: Route | undefined): string | null {
  const status = request.response()?.status() ?? 0;
  const failure = hasNoDocument(request) ? undefined : failureOf(request, route);
  const problem = status >= 400 && failure === request.failure()?.errorText ? `HTTP status ${status}` : failure;
  const { origin } = new URL(request.url());
  const isElsewhere = origin !== new URL((request.redirectChain()[0] ?? request).url()).origin;
  return problem && isElsewhere ? `after a redirect to ${origin}: ${problem}` : (problem ?? null);
}

/** How long a page that has loaded gets to paint. One that shows nothing never does. */
const paintWaitMs = 500;

/** Notes every page that a tab loads, whether a step or the site's own script asked for it. */
export class Recorder {
  readonly #page: Page;
  readonly #route: Route | undefined;
  readonly #navigations: Navigation[] = [];
  readonly #inFlight = new Set<HTTPRequest>();
  readonly #changes = new EventEmitter();
  #hasNoConnection = true;

  constructor(page: Page, route: Route | undefined) {
    this.#route = route;
    this.#page = page;
    page.on('request', (request) => {
      if (!/^https?:/.test(request.url())) return;
      if (request.isNavigationRequest() && request.frame() === page.mainFrame()) {
        this.#navigations.push({ request, timeMs: nowMs(), onNewConnection: this.#hasNoConnection });
        this.#inFlight.clear();
      } else this.#inFlight.add(request);
      this.#hasNoConnection = false;
      this.#changes.emit('change');
    });
    for (const event of ['requestfinished', 'requestfailed'] as const) {
      page.on(event, (request) => {
        this.#inFlight.delete(request);
        this.#changes.emit('change');
      });
    }
    page.on('response', () => void this.#changes.emit('change'));
    page.on('load', () => void this.#timeDocument());
  }

  /** How many documents have been asked for. */
  get requested(): number {
    return this.#navigations.length;
  }

  /** Resolves with true once `condition` holds, or with false after `timeoutMs`. */
  async until(condition: () => boolean, timeoutMs?: number): Promise<boolean> {
    const signal = timeoutMs === undefined ? undefined : AbortSignal.timeout(timeoutMs);
    while (!condition() && !signal?.aborted) await once(this.#changes, 'change', { signal }).catch(() => {});
    return condition();
  }

  /** Waits for the page that is loading, if one is, and throws if it failed. */
  async settle(): Promise<void> {
    await this.until(() => {
      const last = this.#navigations.at(-1);
      if (!last || last.request.failure() || hasNoDocument(last.request)) return true;
      return last.timing !== undefined && last.request.response() !== null;
    });
    const last = this.#navigations.at(-1);
    const problem = last && problemOf(last.request, this.#route);
    if (problem) throw new Error(problem);
  }

  /** The error of a page that lies on a host which the browser is kept from, or behind a redirect to another host. */
  unreachable(): Error | undefined {
    const { request } = this.#navigations.at(-1)!;
    const problem = problemOf(request, this.#route);
    return problem && problem !== request.failure()?.errorText ? new Error(problem) : undefined;
  }

  /** Notes the LCP and CLS of the page in view. They can change until it is left, so each call replaces the last. */
  async noteVitals(): Promise<void> {
    const last = this.#navigations.at(-1);
    if (!last?.timing) return;
    const vitals = await this.#page.evaluate(readVitals, last.vitals ? 0 : paintWaitMs).catch(() => undefined);
    if (vitals?.origin === last.timing.origin) last.vitals = vitals;
  }

  /** Lets the page's requests finish, then has `close` drop its connections. A long poll never finishes. */
  async disconnect(close: () => Promise<void>): Promise<void> {
    if (this.#hasNoConnection) return;
    await this.until(() => this.#inFlight.size === 0, 2000);
    this.#inFlight.clear();
    await close();
    this.#hasNoConnection = true;
  }

  async #timeDocument(): Promise<void> {
    const timing = await this.#page.evaluate(readDocumentTiming).catch(() => undefined);
    if (!timing?.loadEventStart || !timing.url?.startsWith('http')) return;
    // A page that leaves while it loads fires its event after the next one was asked for, so the address decides.
    const navigation =
      this.#navigations.findLast(({ request }) => request.url().split('#')[0] === timing.url) ??
      this.#navigations.at(-1);
    if (!navigation || this.#navigations.some((seen) => seen.timing?.origin === timing.origin)) return;
    navigation.timing = timing;
    this.#changes.emit('change');
  }

  pages(): RecordedPage[] {
    const chains = Map.groupBy(this.#navigations, ({ request }) => request.redirectChain()[0] ?? request);
    const origins = new Set<string>();
    return [...chains.values()].map((chain) => {
      const [first, last] = [chain[0]!, chain.at(-1)!];
      const hasSession = origins.has(new URL(first.request.url()).origin);
      for (const { request } of chain) origins.add(new URL(request.url()).origin);
      const url = new URL(last.request.url());
      const problem = problemOf(last.request, this.#route);
      // The browser's own error page fires a load event too.
      const timing = last.request.failure() ? undefined : last.timing;
      const wasSuperseded = last !== this.#navigations.at(-1) && /ABORTED/.test(problem ?? '');
      return {
        ...connectionFacts(first.request.response()),
        time_ms: first.timeMs,
        url: url.origin + url.pathname,
        status: last.request.response()?.status() ?? null,
        intended_resumed: first.onNewConnection ? hasSession : null,
        first_response_us: micros(timing?.responseStart),
        load_us: micros(timing?.loadEventStart),
        lcp_us: micros(timing && last.vitals?.lcpMs),
        cls: (timing && last.vitals?.cls) ?? null,
        error: wasSuperseded ? null : problem,
      };
    });
  }
}
