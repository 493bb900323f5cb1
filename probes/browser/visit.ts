import { rm } from 'node:fs/promises';
import type { Page } from 'puppeteer-core';
import type { RequestHeaders } from '../../model/config/probes.ts';
import { messageOf } from '../../model/errors.ts';
import type { RecordedRequest, RecordedStep } from '../../model/visit.ts';
import type { JourneySecrets } from '../journeys/secrets.ts';
import type { RunStep, Walk, WalkPart } from '../journeys/visit.ts';
import { actionsOn } from './actions.ts';
import type { Engine } from './engine.ts';
import { maskFields } from './in-page.ts';
import { type Browsing, seedOf } from './locate.ts';
import { failedPage, type RecordedPage, Recorder } from './recorder.ts';
import { RequestLog } from './requests.ts';
import { StepLog } from './steps.ts';
import { Tabs } from './tabs.ts';

export interface VisitOptions {
  readonly target: string;
  readonly warm: boolean;
  readonly timeoutMs: number;
  readonly stepTimeoutMs: number;
  readonly headers?: RequestHeaders;
  /** False saves the wait for each page's first paint, and leaves LCP and CLS unknown. */
  readonly vitals?: boolean;
}

export interface VisitOutcome {
  /** If the visit failed, the last one says why. Empty if the browser failed before the journey began. */
  readonly pages: readonly RecordedPage[];
  readonly steps?: readonly RecordedStep[];
  readonly requests?: readonly RecordedRequest[];
  /** A JPEG of the failure. */
  readonly screenshot?: Uint8Array;
  /** For each variable that gave a one-time code, when that code ends, in ms since 1970. */
  readonly spentCodes?: Readonly<Record<string, number>>;
  /** The browser may be stuck, or the journey still running. */
  readonly needsNewBrowser: boolean;
}

/** The time limit for opening a tab. It is apart from the visit's deadline: a slow agent is not a failing site. */
const openingMs = 45_000;
/** How long a browser gets for a screenshot, and again for closing a visit's window. */
const cleanUpMs = 10_000;

/** How long the `finally` steps get, whatever the others took. */
const finallyMs = 60_000;
/** After a last click that loaded no page, how long its script gets to load one or to open a tab. */
const lateNavigationMs = 1000;

/** The most that `runVisit` takes beyond the visit's deadline. */
export const overheadMs = openingMs + finallyMs + 2 * cleanUpMs;

class Stuck extends Error {}

async function within<T>(
  ms: number,
  work: Promise<T>,
  crash?: Promise<never>,
  problem = (): string => 'the browser hung',
): Promise<T> {
  let timer: NodeJS.Timeout | undefined;
  const late = new Promise<never>((_resolve, reject) => {
    timer = setTimeout(() => reject(new Stuck(problem())), ms);
  });
  return Promise.race([work, late, ...(crash ? [crash] : [])]).finally(() => clearTimeout(timer));
}

/**
 * Has the browser verify the chain before the visit. Both browsers keep the TLS sessions of requests without
 * credentials apart, so the first page still makes a full handshake.
 */
async function warmUp(page: Page, engine: Engine, target: string): Promise<void> {
  const request = async (url: string): Promise<void> =>
    void (await fetch(url, { method: 'HEAD', mode: 'no-cors', credentials: 'omit', cache: 'no-store' }).catch(
      () => {},
    ));
  await page.evaluate(request, target);
  await engine.closeConnections(page);
}

async function screenshotOf(page: Page, hideFields: boolean): Promise<Uint8Array> {
  if (hideFields)
    await Promise.all(page.frames().flatMap((frame) => (frame.url() === '' ? [] : frame.evaluate(maskFields))));
  return page.screenshot({ type: 'jpeg', quality: 70 });
}

/** A new visitor's tab: a fresh context has no cookies, cache or TLS sessions. */
async function openTab(engine: Engine): Promise<Page> {
  return (await engine.newContext()).newPage();
}

/** Closes all tabs of its visit, and deletes what they downloaded. */
async function closeTab(engine: Engine, tab: Page): Promise<true> {
  await tab.browserContext().close();
  await rm(engine.downloadFolder, { recursive: true, force: true, maxRetries: 3 });
  return true;
}

/** Closes the last visit's tab, if any, and opens one for the next visit. */
export async function changeTab(engine: Engine, used: Page | undefined): Promise<Page> {
  if (used) await within(cleanUpMs, closeTab(engine, used));
  return within(openingMs, openTab(engine));
}

async function browsingOn(
  page: Page,
  engine: Engine,
  options: VisitOptions,
  secrets: JourneySecrets,
): Promise<Browsing> {
  const { target, headers = {}, stepTimeoutMs } = options;
  secrets.hideCredentialsOf(new URL(target));
  if (options.warm) await warmUp(page, engine, target);
  const values = Object.entries(headers).map(([name, value]) => [
    name.toLowerCase(),
    typeof value === 'string' ? value : secrets.reveal(value.env).trim(),
  ]);
  await engine.setHeaders(new URL(target).origin, Object.fromEntries(values));
  const tabs = new Tabs(page);
  tabs.forEach((tab) => tab.setDefaultTimeout(stepTimeoutMs));
  const log = new RequestLog(page.browserContext(), engine.route);
  return {
    tabs,
    log,
    recorder: new Recorder(engine, tabs, log, stepTimeoutMs),
    stepTimeoutMs,
    seed: await seedOf(page),
  };
}

/** The record with its text redacted, and cut to the length that is stored. */
function withoutSecrets<Row extends object>(row: Row, secrets: JourneySecrets): Row {
  const texts = Object.entries(row).filter(([key, value]) => ['url', 'error', 'subject'].includes(key) && value);
  const clean = texts.map(([key, value]) => [key, secrets.redact(value as string).slice(0, 500)]);
  return { ...row, ...Object.fromEntries(clean) };
}

/** The state of the visit when something failed, before any `finally` step has run. */
interface Snapshot {
  readonly error: unknown;
  readonly pages: RecordedPage[];
  readonly requests: RecordedRequest[];
  readonly screenshot: Uint8Array | undefined;
}

/**
 * Makes one visit. If `tab` is given, it must be unused, and is left open. Otherwise the visit opens and closes its
 * own.
 */
export async function runVisit(
  engine: Engine,
  walk: Walk,
  secrets: JourneySecrets,
  options: VisitOptions,
  tab?: Page,
): Promise<VisitOutcome> {
  const crash = Promise.withResolvers<never>();
  const crashed = new Stuck('the browser crashed');
  const onCrash = (): void => crash.reject(crashed);
  crash.promise.catch(() => {});
  const attempt = <T>(ms: number, work: Promise<T>): Promise<T | undefined> =>
    within(ms, work, crash.promise).catch(() => undefined);
  const steps = new StepLog();
  const snapshots: Snapshot[] = [];
  let browsing: Browsing | undefined;
  let failure: (Snapshot & { readonly message: string }) | undefined;
  let isStuck = false;

  async function snapshotOf(error: unknown): Promise<Snapshot> {
    const known = snapshots.find((each) => each.error === error);
    if (known) return known;
    const [pages, requests] = [browsing?.recorder.pages() ?? [], browsing?.log.requests() ?? []];
    const screenshot =
      browsing &&
      (await attempt(
        cleanUpMs,
        browsing.tabs.raise().then((tab) => screenshotOf(tab, secrets.used)),
      ));
    // Only the last ten are kept, since a module may catch errors in a loop.
    snapshots.splice(0, snapshots.push({ error, pages, requests, screenshot }) - 10);
    return snapshots.at(-1)!;
  }

  async function walkPart(part: WalkPart, title: string, signal: AbortSignal): Promise<void> {
    const { recorder } = browsing!;
    let mayYetNavigate = false;
    const run = steps.runner(title, signal, {
      async afterSuccess() {
        const noted = options.vitals === false ? undefined : recorder.noteVitals();
        // The next step waits for the vitals before its input, but a module may use `page` directly.
        if (walk.isModule) await noted;
      },
      afterFailure: async (error) => void (failure ?? (await snapshotOf(error))),
    });
    const step: RunStep = (verb, subject, work) =>
      run(verb, subject, async () => {
        const [before, mightNavigate] = [recorder.asked, mayYetNavigate];
        mayYetNavigate = false;
        const result = await work();
        await recorder.settle(signal);
        const didNothing = result === false || verb === 'keyUp';
        mayYetNavigate = didNothing ? mightNavigate : recorder.asked === before && !/^(expect|waitFor)/.test(verb);
        return result;
      });
    try {
      await part(actionsOn(browsing!, options.target, secrets, signal), step);
    } finally {
      // Closing the tab now could cut off a sign-out.
      if (mayYetNavigate) {
        const before = recorder.asked;
        await recorder.idle(Math.min(options.stepTimeoutMs, 5000));
        await recorder.until(() => recorder.asked > before, lateNavigationMs);
      }
    }
    await recorder.vitalsNoted;
    await recorder.settle(signal).catch((error: unknown) => {
      if (mayYetNavigate) steps.failLast(error);
      throw error;
    });
  }

  /** Runs `work` until its deadline, and notes the visit's first failure. */
  async function runWithDeadline(
    what: string,
    ms: number,
    work: (signal: AbortSignal) => Promise<void>,
  ): Promise<void> {
    const stop = new AbortController();
    const late = (): string =>
      [`${what} did not end within ${ms / 1000} s`, browsing?.recorder.awaited()].filter(Boolean).join('; ');
    await within(ms, work(stop.signal), crash.promise, late).catch(async (error: unknown) => {
      stop.abort();
      isStuck ||= error instanceof Stuck;
      const step = steps.blame(error);
      if (failure) return;
      const found = await snapshotOf(error);
      const cause = engine.browser.connected ? messageOf(error) : crashed.message;
      failure = { ...found, message: step && !walk.isModule ? `${step}: ${cause}` : cause };
    });
  }

  engine.browser.on('disconnected', onCrash);
  try {
    const page = tab ?? (await attempt(openingMs, openTab(engine)));
    if (!page) return { pages: [], needsNewBrowser: true };
    await runWithDeadline('the visit', options.timeoutMs, async (signal) => {
      page.on('error', onCrash);
      browsing = await browsingOn(page, engine, options, secrets);
      await walkPart(walk.steps, 'step', signal);
      if (browsing.recorder.asked === 0) throw new Error('the journey loaded no page');
    });
    if (walk.finally && browsing && engine.browser.connected) {
      browsing.recorder.dismiss();
      await runWithDeadline('finally', finallyMs, (signal) => walkPart(walk.finally!, 'finally step', signal));
    }
    const { pages, requests } = failure ?? { pages: browsing!.recorder.pages(), requests: browsing!.log.requests() };
    if (failure) pages.push({ ...(pages.pop() ?? failedPage(failure.message)), error: failure.message });
    const clean = <Row extends object>(rows: readonly Row[]): Row[] => rows.map((row) => withoutSecrets(row, secrets));
    return {
      pages: clean(pages),
      steps: clean(steps.steps()),
      requests: clean(requests),
      screenshot: failure?.screenshot,
      spentCodes: secrets.takeSpentCodes(),
      needsNewBrowser: isStuck || (!tab && !(await attempt(cleanUpMs, closeTab(engine, page)))),
    };
  } finally {
    engine.browser.off('disconnected', onCrash);
  }
}
