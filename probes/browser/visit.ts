import type { BrowserContext, Page } from 'puppeteer-core';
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

/** How long a browser gets for a screenshot, and again for closing a visit's window. */
const tidyUpMs = 10_000;

class Overdue extends Error {}

async function within<T>(ms: number, work: Promise<T>, ...failures: Promise<never>[]): Promise<T> {
  let timer: NodeJS.Timeout | undefined;
  const late = new Promise<never>((_resolve, reject) => {
    timer = setTimeout(() => reject(new Overdue(`the visit did not end within ${ms / 1000} s`)), ms);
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

/** Walks a journey as a new visitor: a fresh context has no cookies, cache or TLS sessions. */
export async function runVisit(
  engine: Engine,
  walk: Walk,
  secrets: JourneySecrets,
  options: VisitOptions,
): Promise<VisitOutcome> {
  const state: { context?: BrowserContext; page?: Page; recorder?: Recorder; doing?: string } = {};
  const crash = Promise.withResolvers<never>();
  const onCrash = (): void => crash.reject(new Overdue('the browser crashed'));
  crash.promise.catch(() => {});
  engine.browser.on('disconnected', onCrash);

  async function visit(): Promise<void> {
    state.context = await engine.browser.createBrowserContext();
    const page = (state.page = await state.context.newPage());
    page.on('error', onCrash);
    page.on('dialog', (dialog) => void dialog.accept().catch(() => {}));
    page.setDefaultTimeout(options.stepTimeoutMs);
    page.setDefaultNavigationTimeout(0);
    if (options.warm) await warmUp(page, engine, options.target);
    const recorder = (state.recorder = new Recorder(page));
    const actions = actionsOn(page, engine, recorder, { ...options, secret: (variable) => secrets.reveal(variable) });
    await walk(actions, (doing) => (state.doing = doing));
    await recorder.settle();
    if (recorder.requested === 0) throw new Error('the journey loaded no page');
  }

  const failure = await within(options.timeoutMs, visit(), crash.promise).then(
    () => undefined,
    (error: unknown) => ({ error }),
  );
  const pages = state.recorder?.pages() ?? [];
  const tidily = <T>(work: Promise<T> | undefined): Promise<T | undefined> =>
    within(tidyUpMs, Promise.resolve(work), crash.promise).catch(() => undefined);
  let screenshot: Uint8Array | undefined;
  if (failure && state.recorder && state.page) {
    screenshot = await tidily(screenshotOf(state.page, secrets.used));
    const cause = engine.browser.connected ? messageOf(failure.error) : 'the browser crashed';
    const error = state.doing ? `${state.doing}: ${cause}` : cause;
    pages.push({ ...(pages.pop() ?? failedPage(error)), error });
  }
  const isClosed = await tidily(state.context?.close().then(() => true));
  engine.browser.off('disconnected', onCrash);

  // A query may hold a token or what was typed into a form.
  const clean = (text: string | null): string | null =>
    text &&
    secrets
      .redact(text)
      .replace(/(https?:\/\/[^\s?#]*)[?#]\S*/g, '$1')
      .slice(0, 500);
  return {
    pages: pages.map((page) => ({ ...page, url: clean(page.url), error: clean(page.error) })),
    screenshot,
    needsNewBrowser: !isClosed || !state.recorder || failure?.error instanceof Overdue,
  };
}
