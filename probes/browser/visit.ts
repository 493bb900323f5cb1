import type { Page } from 'puppeteer-core';
import { messageOf } from '../../model/errors.ts';
import type { JourneySecrets } from '../journeys/secrets.ts';
import type { Walk } from '../journeys/walk.ts';
import { actionsOn } from './actions.ts';
import type { Engine } from './engine.ts';
import { failedPage, type RecordedPage, Recorder } from './recorder.ts';

export interface VisitOptions {
  readonly target: string;
  readonly warm: boolean;
  readonly timeoutMs: number;
  readonly stepTimeoutMs: number;
}

export interface VisitOutcome {
  /** If the visit failed, the last one says why. Empty if the browser failed before the journey began. */
  readonly pages: readonly RecordedPage[];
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
  if (hideFields) {
    const mask = (fields: Element[]): void =>
      fields.forEach((field) => (field as HTMLElement).style.setProperty('color', 'transparent', 'important'));
    await Promise.all(page.frames().map((frame) => frame.$$eval('input, textarea', mask)));
  }
  return page.screenshot({ type: 'jpeg', quality: 70 });
}

/** A new visitor's tab: a fresh context has no cookies, cache or TLS sessions. */
async function openTab({ browser }: Engine, { stepTimeoutMs }: VisitOptions): Promise<Page> {
  const page = await (await browser.createBrowserContext()).newPage();
  page.on('dialog', (dialog) => void dialog.accept().catch(() => {}));
  page.setDefaultTimeout(stepTimeoutMs);
  page.setDefaultNavigationTimeout(0);
  return page;
}

/** A query may hold a token, or what was typed into a form. */
function withoutSecrets(page: RecordedPage, secrets: JourneySecrets): RecordedPage {
  const clean = (text: string | null): string | null =>
    text &&
    secrets
      .redact(text)
      .replace(/(https?:\/\/[^\s?#]*)[?#]\S*/g, '$1')
      .slice(0, 500);
  return { ...page, url: clean(page.url), error: clean(page.error) };
}

export async function runVisit(
  engine: Engine,
  walk: Walk,
  secrets: JourneySecrets,
  options: VisitOptions,
): Promise<VisitOutcome> {
  const crash = Promise.withResolvers<never>();
  const onCrash = (): void => crash.reject(new Stuck('the browser crashed'));
  crash.promise.catch(() => {});
  const attempt = <T>(ms: number, work: Promise<T>): Promise<T | undefined> =>
    within(ms, work, crash.promise).catch(() => undefined);
  const state: { recorder?: Recorder; doing?: string } = {};

  async function visit(page: Page): Promise<void> {
    page.on('error', onCrash);
    if (options.warm) await warmUp(page, engine, options.target);
    const recorder = (state.recorder = new Recorder(page));
    const actions = actionsOn(page, engine, recorder, { ...options, secret: (variable) => secrets.reveal(variable) });
    await walk(actions, (doing) => (state.doing = doing));
    await recorder.settle();
    if (recorder.requested === 0) throw new Error('the journey loaded no page');
  }

  engine.browser.on('disconnected', onCrash);
  try {
    const page = await attempt(openingMs, openTab(engine, options));
    if (!page) return { pages: [], needsNewBrowser: true };
    const failure = await within(options.timeoutMs, visit(page), crash.promise).then(
      () => undefined,
      (error: unknown) => ({ error }),
    );
    const pages = state.recorder?.pages() ?? [];
    const screenshot = failure && (await attempt(tidyUpMs, screenshotOf(page, secrets.used)));
    if (failure) {
      const cause = engine.browser.connected ? messageOf(failure.error) : 'the browser crashed';
      const error = state.doing ? `${state.doing}: ${cause}` : cause;
      pages.push({ ...(pages.pop() ?? failedPage(error)), error });
    }
    const close = (): Promise<boolean> =>
      page
        .browserContext()
        .close()
        .then(() => true);
    const needsNewBrowser = failure?.error instanceof Stuck || !(await attempt(tidyUpMs, close()));
    return { pages: pages.map((seen) => withoutSecrets(seen, secrets)), screenshot, needsNewBrowser };
  } finally {
    engine.browser.off('disconnected', onCrash);
  }
}
