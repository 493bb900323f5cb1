import type { HTTPRequest, Page } from 'puppeteer-core';
import type { Download, Engine } from './engine.ts';
import { isAbort } from './errors.ts';
import { type DocumentTiming, readDocumentTiming, readVitals, type Vitals } from './in-page.ts';
import { failureOf, isForTab, nowMs, type RequestLog } from './requests.ts';
import type { Tabs } from './tabs.ts';
import { type ConnectionFacts, connectionFacts, unknownConnection } from './timing.ts';

export interface RecordedPage extends ConnectionFacts {
  readonly time_ms: number;
  readonly url: string | null;
  /** Of the last request, after any redirects. */
  readonly method?: string;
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

/** A tab's attempt to load a page. It may turn out to be a download. */
interface Navigation {
  /** In Chromium, a new tab is known only once its first page has come. */
  tab: Page | null;
  /** The first request, and one more for each redirect. */
  readonly requests: HTTPRequest[];
  readonly timeMs: number;
  readonly onNewConnection: boolean;
  timing?: DocumentTiming;
  vitals?: Vitals;
  isDownload?: boolean;
}

const micros = (ms: number | undefined): number | null => (ms ? Math.round(ms * 1000) : null);
const lastOf = ({ requests }: Navigation): HTTPRequest => requests.at(-1)!;
const statusOf = (navigation: Navigation): number => lastOf(navigation).response()?.status() ?? 0;
const clientOf = (tab: Page): HTTPRequest['client'] =>
  (tab.mainFrame() as unknown as Pick<HTTPRequest, 'client'>).client;
const withoutQuery = (url: string): string => url.replace(/[?#].*/, '');

/** The statuses of a queue's or a bot check's waiting page. */
const waitingStatuses = [403, 429, 503];
/** How long a page that has loaded gets to paint. One that shows nothing never does. */
const paintWaitMs = 500;
/** How long to wait after an aborted request for its harmless cause: another page, a download, or the tab closing. */
const abortGraceMs = 3000;
/** How long a new tab gets to ask for a page. A script may fill it instead. */
const blankTabMs = 3000;
/** A request that has taken this long is a long poll or a stream, and is not waited for. */
const longRequestMs = 2000;
/** How long the network must stay quiet to count as idle. A script often follows a response with another request. */
const followUpMs = 100;

/** Notes every page that a visit's tabs load, whether a step or the site's own script asked for it, and each download. */
export class Recorder {
  readonly #engine: Engine;
  readonly #tabs: Tabs;
  readonly #log: RequestLog;
  readonly #stepTimeoutMs: number;
  readonly #navigations: Navigation[] = [];
  readonly #downloads = new Map<string, Download>();
  /** The new tabs that have asked for no page yet. */
  readonly #blankSinceMs = new Map<Page, number>();
  /** When a page asked for each tab that has yet to appear. On a busy machine, Chromium takes a while to show one. */
  readonly #pendingTabsSinceMs: number[] = [];
  /** How many navigations, counted from the first, have been checked. Later steps ignore them. */
  #checked = 0;
  #asked = 0;
  #vitalsNoted = Promise.resolve();
  #loadedMs = 0;
  #hasNoConnection = true;

  constructor(engine: Engine, tabs: Tabs, log: RequestLog, stepTimeoutMs: number) {
    [this.#engine, this.#tabs, this.#log, this.#stepTimeoutMs] = [engine, tabs, log, stepTimeoutMs];
    log.events.on('request', (request) => {
      if (isForTab(request)) this.#noteNavigation(request);
      this.#hasNoConnection = false;
    });
    tabs.forEach((tab) => {
      tab.on('load', () => void this.#timeDocument(tab));
      tab.on('close', () => void log.events.emit('change'));
      clientOf(tab).on('Page.windowOpen', () => void this.#pendingTabsSinceMs.push(performance.now()));
      if (tab !== tabs.first) this.#noteTab(tab);
    });
    engine.downloads.removeAllListeners().on('change', (download) => this.#noteDownload(download));
  }

  /** How many pages, tabs and downloads have been asked for. */
  get asked(): number {
    return this.#asked;
  }

  #noteNavigation(request: HTTPRequest): void {
    const [first] = request.redirectChain();
    const redirected = first && this.#navigations.findLast(({ requests }) => requests[0] === first);
    if (redirected) return void redirected.requests.push(request);
    const tab = request.page();
    if (tab) this.#tabs.add(tab);
    if (tab) this.#blankSinceMs.delete(tab);
    this.#navigations.push({ tab, requests: [request], timeMs: nowMs(), onNewConnection: this.#hasNoConnection });
    this.#asked++;
  }

  #noteTab(tab: Page): void {
    this.#asked++;
    this.#pendingTabsSinceMs.pop();
    const client = clientOf(tab);
    const own = this.#navigations.filter((navigation) => !navigation.tab && lastOf(navigation).client === client);
    for (const navigation of own) navigation.tab = tab;
    if (own.length === 0) return void this.#blankSinceMs.set(tab, performance.now());
    if (own.some(({ isDownload }) => isDownload)) this.#leaveIfEmpty(tab);
    this.#tabs.trail.push(tab.url());
    void this.#timeDocument(tab);
  }

  /** A tab that was opened for a download gets no page, so the journey goes on in its opener. */
  #leaveIfEmpty(tab: Page): void {
    if (!this.#navigations.some((navigation) => navigation.tab === tab && navigation.timing)) this.#tabs.leave(tab);
  }

  #noteDownload(download: Download): void {
    const { id, url, state } = download;
    if (state === 'begun') {
      const navigation = this.#navigations.findLast(
        ({ requests, timing }) =>
          !timing && requests.some((request) => withoutQuery(request.url()) === withoutQuery(url!)),
      );
      if (navigation) navigation.isDownload = true;
      this.#leaveIfEmpty(navigation?.tab ?? this.#tabs.current);
      // Chromium never shows a tab that a link opened for a download.
      this.#pendingTabsSinceMs.pop();
      this.#hasNoConnection = false;
      this.#asked++;
    }
    if (state === 'complete') this.#downloads.delete(id);
    else if (state === 'begun' || this.#downloads.has(id))
      this.#downloads.set(id, { ...this.#downloads.get(id), ...download });
    this.#log.events.emit('change');
  }

  async #timeDocument(tab: Page): Promise<void> {
    const timing = await tab.evaluate(readDocumentTiming).catch(() => undefined);
    if (!timing?.loadEventStart || !timing.url?.startsWith('http')) return;
    const own = this.#navigations.filter((navigation) => navigation.tab === tab);
    if (own.some((navigation) => navigation.timing?.origin === timing.origin)) return;
    // A page that leaves while it loads fires its event after the next one was asked for, even if for the same address.
    const open = own.filter((navigation) => !navigation.timing);
    const alike = open.filter((navigation) => lastOf(navigation).url().split('#')[0] === timing.url);
    const navigation = alike.findLast((each) => lastOf(each).response()) ?? alike.at(-1) ?? open.at(-1);
    if (!navigation) return;
    // The tab has its first page after all.
    if (own.length === open.length && own.some(({ isDownload }) => isDownload)) this.#tabs.enter(tab);
    navigation.timing = timing;
    this.#log.forgetUpTo(lastOf(navigation), tab);
    this.#loadedMs = performance.now();
    this.#log.events.emit('change');
  }

  #after(navigation: Navigation): Navigation[] {
    return this.#navigations
      .slice(this.#navigations.indexOf(navigation) + 1)
      .filter(({ tab }) => tab !== null && tab === navigation.tab);
  }

  /** Whether the navigation has ended without needing a page: as a download, with no content, or by being left. */
  #isOver(navigation: Navigation): boolean {
    const { isDownload, tab } = navigation;
    const isClosed = tab ? tab.isClosed() : lastOf(navigation).client.detached;
    return isDownload || [204, 205].includes(statusOf(navigation)) || isClosed || this.#after(navigation).length > 0;
  }

  #problemOf(navigation: Navigation): string | null {
    const [request, status] = [lastOf(navigation), statusOf(navigation)];
    const address = withoutQuery(request.url());
    const cameBack = ({ requests }: Navigation): boolean =>
      requests.some((later) => withoutQuery(later.url()) === address);
    if (waitingStatuses.includes(status) && this.#after(navigation).some(cameBack)) return null;
    const failure = failureOf(request, this.#engine.route);
    const isOwnFailure = failure === undefined || !failure.includes('allow_hosts');
    const problem = status >= 400 && isOwnFailure ? `HTTP status ${status}` : failure;
    if (problem === undefined || (isAbort(problem) && this.#isOver(navigation))) return null;
    const { origin } = new URL(address);
    const where = navigation.tab === this.#tabs.first ? '' : `in a new tab, ${address}: `;
    const isElsewhere = origin !== new URL(navigation.requests[0]!.url()).origin;
    return `${where}${isElsewhere && !where ? `after a redirect to ${origin}: ` : ''}${problem}`;
  }

  /** How long a navigation that looks like a failure may yet turn out well. */
  #graceOf(navigation: Navigation, problem: string): number {
    if (isAbort(problem)) return abortGraceMs;
    const request = lastOf(navigation);
    const mayReload = navigation.timing?.mayReload ?? (!request.failure() || isAbort(request.failure()?.errorText));
    const isWaitingPage =
      waitingStatuses.includes(statusOf(navigation)) && !problem.includes('allow_hosts') && !navigation.isDownload;
    if (isWaitingPage && (mayReload || request.response()?.headers().refresh)) return this.#stepTimeoutMs;
    // The error page gets a moment to appear, for the screenshot.
    return navigation.timing || request.failure() || this.#isOver(navigation) ? 0 : 1000;
  }

  /** Throws if every loading page has its document, and the site has answered nothing else for `step_timeout`. */
  #throwIfStalled(loading: readonly Navigation[]): void {
    const isSilent = performance.now() - this.#log.lastEventMs >= this.#stepTimeoutMs;
    const waiting = isSilent && loading.every((navigation) => statusOf(navigation) > 0) ? this.#log.underWay() : [];
    // The browser says nothing while a body comes, which may take long on a slow network.
    const isComing = (request: HTTPRequest): boolean =>
      request.response() !== null && !request.response()!.headers()['content-type']?.includes('event-stream');
    if (loading.length > 0 && waiting.length > 0 && !waiting.some(isComing))
      throw new Error(
        `the page did not finish loading: for ${this.#stepTimeoutMs / 1000} s, ${this.#log.unanswered()}`,
      );
  }

  /** Waits for the pages that are loading and for downloads. Throws if one failed, but only once for each. */
  async settle(signal: AbortSignal): Promise<void> {
    let firstProblemMs: number | undefined;
    try {
      for (; ; await this.#log.nextChange(100)) {
        signal.throwIfAborted();
        const open = this.#navigations.slice(this.#checked);
        const problems = open.flatMap((navigation) => {
          const problem = this.#problemOf(navigation);
          return problem ? { problem, graceMs: this.#graceOf(navigation, problem) } : [];
        });
        if (problems.length > 0) firstProblemMs ??= performance.now();
        const final = problems.find(({ graceMs }) => performance.now() - firstProblemMs! >= graceMs);
        if (final) throw new Error(final.problem);
        const failed = [...this.#downloads.values()].find(({ state }) => state === 'failed');
        if (failed) throw new Error(`the download of ${failed.url} failed`);
        const loading = open.filter((each) => !this.#isOver(each) && !(each.timing && statusOf(each) > 0));
        this.#throwIfStalled(loading);
        const blank = [...this.#blankSinceMs].filter(
          ([tab, ms]) => !tab.isClosed() && performance.now() - ms < blankTabMs,
        );
        const pending = this.#pendingTabsSinceMs.filter((ms) => performance.now() - ms < blankTabMs);
        if (problems.length + loading.length + blank.length + pending.length + this.#downloads.size === 0) return;
      }
    } finally {
      if (!signal.aborted) this.dismiss();
    }
  }

  /** What the visit still waits for, as a clause for an error message. Empty if there is nothing. */
  awaited(): string {
    const [download] = this.#downloads.values();
    return download ? `the download of ${download.url} did not finish` : this.#log.unanswered();
  }

  /** Later steps will neither wait for what has been asked for so far, nor fail by it. */
  dismiss(): void {
    this.#checked = this.#navigations.length;
    this.#downloads.clear();
  }

  /** Resolves with true once `condition` holds, or with false after `ms`. */
  async until(condition: () => boolean, ms: number): Promise<boolean> {
    const timeout = AbortSignal.timeout(ms);
    while (!condition() && !timeout.aborted) await this.#log.nextChange(Math.min(ms, 25));
    return condition();
  }

  /** Waits for the requests that the pages have just made, and for those that follow from them. */
  async idle(withinMs: number = longRequestMs): Promise<boolean> {
    const isQuiet = (): boolean =>
      this.#log.lastEventMs <= this.#loadedMs || performance.now() - this.#log.lastEventMs >= followUpMs;
    return this.until(() => this.#log.underWay(withinMs).length === 0 && isQuiet(), withinMs);
  }

  /** Closes the connections, so that the next page makes a handshake. If that would cut anything off, it leaves them. */
  async disconnect(): Promise<void> {
    if (this.#hasNoConnection || !(await this.idle())) return;
    if (this.#log.underWay().length + this.#downloads.size > 0) return;
    this.#hasNoConnection = await this.#engine.closeConnections(this.#tabs.current).catch((error: unknown) => {
      // A page that has just left, or the browser's own error page, runs no script.
      if (/this Firefox/.test(String(error))) throw error;
      return false;
    });
  }

  /** Notes the LCP and CLS of the page in view. They can change until it is left, so each call replaces the last. */
  noteVitals(): Promise<void> {
    return (this.#vitalsNoted = this.#vitalsNoted.then(() => this.#readVitals()));
  }

  /** Resolves once the vitals are read. Await it before any input, at which the browser stops measuring LCP. */
  get vitalsNoted(): Promise<void> {
    return this.#vitalsNoted;
  }

  async #readVitals(): Promise<void> {
    const tab = this.#tabs.current;
    const last = this.#navigations.findLast((navigation) => navigation.tab === tab);
    if (!last?.timing) return;
    const vitals = await tab.evaluate(readVitals, last.vitals ? 0 : paintWaitMs).catch(() => undefined);
    if (vitals?.origin === last.timing.origin) last.vitals = vitals;
  }

  pages(): RecordedPage[] {
    const origins = new Set<string>();
    return this.#navigations.map((navigation) => {
      const [first, last] = [navigation.requests[0]!, lastOf(navigation)];
      const hasSession = origins.has(new URL(first.url()).origin);
      for (const request of navigation.requests) origins.add(new URL(request.url()).origin);
      const url = new URL(last.url());
      // The browser's own error page fires a load event too.
      const timing = last.failure() ? undefined : navigation.timing;
      return {
        ...connectionFacts(first.response()),
        time_ms: navigation.timeMs,
        url: url.origin + url.pathname,
        method: last.method(),
        status: last.response()?.status() ?? null,
        intended_resumed: navigation.onNewConnection ? hasSession : null,
        first_response_us: micros(timing?.responseStart),
        load_us: micros(timing?.loadEventStart),
        lcp_us: micros(timing && navigation.vitals?.lcpMs),
        cls: (timing && navigation.vitals?.cls) ?? null,
        error: this.#problemOf(navigation),
      };
    });
  }
}
