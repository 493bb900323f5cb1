import type { Page } from 'puppeteer-core';
import type { RequestHeaders } from '../../model/config/probes.ts';
import { messageOf } from '../../model/errors.ts';
import type { RecordedRequest, RecordedStep } from '../../model/visit.ts';
import type { JourneySecrets } from '../journeys/secrets.ts';
import type { Walk } from '../journeys/visit.ts';
import { actionsOn } from './actions.ts';
import type { Engine } from './engine.ts';
import { maskFields } from './in-page.ts';
import { failedPage, type RecordedPage, Recorder } from './recorder.ts';
import { RequestLog } from './requests.ts';
import { StepLog } from './steps.ts';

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
  /** The browser may be stuck, or the journey still running. */
  readonly needsNewBrowser: boolean;
}

/** Opening a tab is no part of the visit's deadline: a slow agent is not a failing site. */
const openingMs = 45_000;
/** How long a browser gets for a screenshot, and again for closing a visit's window. */
const tidyUpMs = 10_000;

/** The most that `runVisit` takes beyond the visit's deadline. */
export const overheadMs = openingMs + 2 * tidyUpMs;

class Stuck extends Error {}

async function within<T>(ms: number, work: Promise<T>, ...failures: Promise<never>[]): Promise<T> {
  let timer: NodeJS.Timeout | undefined;
  const late = new Promise<never>((_resolve, reject) => {
    timer = setTimeout(() => reject(new Stuck(`the visit did not end within ${ms / 1000} s`)), ms);
  });
  return Promise.race([work, late, ...failures]).finally(() => clearTimeout(timer));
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
async function openTab({ browser }: Engine): Promise<Page> {
  const page = await (await browser.createBrowserContext()).newPage();
  page.on('dialog', (dialog) => void dialog.accept().catch(() => {}));
  page.setDefaultNavigationTimeout(0);
  return page;
}

export async function changeTab(engine: Engine, spent: Page | undefined): Promise<Page> {
  if (spent) await within(tidyUpMs, spent.browserContext().close());
  return within(openingMs, openTab(engine));
}

/** Only the target gets them: a header may be a secret, and Puppeteer's own way would send it to every host. */
async function addHeaders(page: Page, { target, headers = {} }: VisitOptions, secrets: JourneySecrets): Promise<void> {
  const added = Object.entries(headers).map(([name, value]) => [
    name.toLowerCase(),
    typeof value === 'string' ? value : secrets.reveal(value.env).trim(),
  ]);
  if (added.length === 0) return;
  await page.setRequestInterception(true);
  page.on('request', (request) => {
    const isOwn = URL.parse(request.url())?.origin === new URL(target).origin;
    const overrides = isOwn ? { headers: { ...request.headers(), ...Object.fromEntries(added) } } : {};
    // The page may have dropped the request meanwhile.
    void request.continue(overrides).catch(() => {});
  });
}

/** The record with its text made fit to store. A query may hold a token, or what was typed into a form. */
function withoutSecrets<Row extends object>(row: Row, secrets: JourneySecrets): Row {
  const clean = (text: string): string =>
    secrets
      .redact(text)
      .replace(/(https?:\/\/[^\s?#]*)[?#]\S*/g, '$1')
      .replace(/^(\/[^\s?]*)\?\S*$/, '$1')
      .slice(0, 500);
  const texts = Object.entries(row).filter(([key, value]) => ['url', 'error', 'subject'].includes(key) && value);
  return { ...row, ...Object.fromEntries(texts.map(([key, value]) => [key, clean(value as string)])) };
}

/** `tab` is an unused one, and is left open. Without it, the visit opens and closes its own. */
export async function runVisit(
  engine: Engine,
  walk: Walk,
  secrets: JourneySecrets,
  options: VisitOptions,
  tab?: Page,
): Promise<VisitOutcome> {
  const crash = Promise.withResolvers<never>();
  const onCrash = (): void => crash.reject(new Stuck('the browser crashed'));
  crash.promise.catch(() => {});
  const attempt = <T>(ms: number, work: Promise<T>): Promise<T | undefined> =>
    within(ms, work, crash.promise).catch(() => undefined);
  const state: { recorder?: Recorder; requests?: RequestLog } = {};
  const steps = new StepLog(async () => (options.vitals === false ? undefined : state.recorder?.noteVitals()));

  async function visit(page: Page): Promise<void> {
    page.on('error', onCrash);
    page.setDefaultTimeout(options.stepTimeoutMs);
    if (options.warm) await warmUp(page, engine, options.target);
    await addHeaders(page, options, secrets);
    const recorder = (state.recorder = new Recorder(page, engine.route));
    const requests = (state.requests = new RequestLog(page, engine.route));
    const secret = (variable: string): string => secrets.reveal(variable);
    const actions = actionsOn(page, engine, recorder, { ...options, secret, missing: () => requests.missing() });
    await walk(actions, (verb, subject, work) => steps.run(verb, subject, () => work().then(() => recorder.settle())));
    await recorder.settle();
    if (recorder.requested === 0) throw new Error('the journey loaded no page');
  }

  engine.browser.on('disconnected', onCrash);
  try {
    const page = tab ?? (await attempt(openingMs, openTab(engine)));
    if (!page) return { pages: [], needsNewBrowser: true };
    const failure = await within(options.timeoutMs, visit(page), crash.promise).then(
      () => undefined,
      (error: unknown) => ({ error }),
    );
    const pages = state.recorder?.pages() ?? [];
    const failedStep = failure && steps.blame(failure.error);
    const record = { steps: steps.steps(), requests: state.requests?.requests() ?? [] };
    const screenshot = failure && (await attempt(tidyUpMs, screenshotOf(page, secrets.used)));
    if (failure) {
      const cause = engine.browser.connected ? messageOf(failure.error) : 'the browser crashed';
      const error =
        failedStep && !walk.isModule ? `step ${failedStep} (${record.steps.at(-1)!.verb}): ${cause}` : cause;
      pages.push({ ...(pages.pop() ?? failedPage(error)), error });
    }
    const close = (): Promise<boolean> =>
      page
        .browserContext()
        .close()
        .then(() => true);
    const needsNewBrowser = failure?.error instanceof Stuck || (!tab && !(await attempt(tidyUpMs, close())));
    const clean = <Row extends object>(rows: readonly Row[]): Row[] => rows.map((row) => withoutSecrets(row, secrets));
    return {
      pages: clean(pages),
      steps: clean(record.steps),
      requests: clean(record.requests),
      screenshot,
      needsNewBrowser,
    };
  } finally {
    engine.browser.off('disconnected', onCrash);
  }
}
