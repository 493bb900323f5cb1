import type { ElementHandle, KeyInput, Page } from 'puppeteer-core';
import { until } from '../../infra/host/until.ts';
import type { PageExpectation, Visit } from '../journeys/visit.ts';
import type { Engine } from './engine.ts';
import { findFocused, findVisible, pageShows } from './find.ts';
import { obstacleTo, optionOf, showsText, wasTakenOver, watchActivation } from './in-page.ts';
import type { Recorder } from './recorder.ts';

export interface ActionOptions {
  readonly target: string;
  /** How long a step waits for an element or a text. */
  readonly stepTimeoutMs: number;
  secret(variable: string): string;
  /** What the page in view failed to load, as the end of a sentence. It is the likeliest cause of a vain wait. */
  missing(): string;
}

/** Asking the page anything sooner after a click would take CPU time from the handshake. */
const quietMs = 200;

/** The steps of a journey, on one tab. */
export function actionsOn(page: Page, engine: Engine, recorder: Recorder, options: ActionOptions): Visit {
  const { target, stepTimeoutMs } = options;
  const waited = `within ${stepTimeoutMs / 1000} s`;
  const disconnect = (): Promise<void> => recorder.disconnect(() => engine.closeConnections(page));

  /** Tries until `attempt` gives a result. Meanwhile the site may go to another page, and that may fail. */
  async function awaited<T>(attempt: () => Promise<T | false | undefined>, problem: () => string): Promise<T> {
    const result = await until(() => recorder.settle().then(attempt), { withinMs: stepTimeoutMs, everyMs: 50 });
    await recorder.settle();
    if (result === undefined) throw new Error(`${problem()} ${waited}${options.missing()}`);
    return result;
  }

  const find = (selector: string): Promise<ElementHandle> =>
    awaited(
      () => findVisible(page, selector),
      () => `nothing visible matched ${selector}${page.frames().length > 1 ? ', in any frame,' : ''}`,
    );

  /** Runs `action` without connections. False if no page is asked for, and `instead` never holds. */
  async function leaves(action: () => Promise<unknown>, instead: () => Promise<boolean> | boolean): Promise<boolean> {
    await recorder.settle();
    await disconnect();
    const before = recorder.requested;
    await action();
    const hasEnded = async (): Promise<boolean> =>
      (await recorder.until(() => recorder.requested > before, quietMs)) || instead();
    const ended = await until(hasEnded, { withinMs: stepTimeoutMs, everyMs: 0 });
    await recorder.settle();
    return ended ?? false;
  }

  const navigate: Visit['navigate'] = async (action, { orRoute = false } = {}) => {
    await recorder.settle();
    const from = page.url();
    if (!(await leaves(action, () => orRoute && page.url() !== from)))
      throw new Error(`no page was asked for ${waited}`);
  };

  /** Runs `action` on `element`, and waits for the page that this loads, if it does. */
  async function use(
    element: ElementHandle,
    action: () => Promise<unknown>,
    { newPage, how }: { newPage: boolean | undefined; how?: 'click' | 'enter' },
  ): Promise<void> {
    if (!(newPage ?? (how && (await element.evaluate(watchActivation, how)))))
      return action().then(() => recorder.settle());
    if (await leaves(action, () => !newPage && element.frame.evaluate(wasTakenOver).catch(() => false))) return;
    const obstacle = await element.evaluate(obstacleTo).catch(() => undefined);
    throw new Error(`no page was asked for ${waited}${obstacle ? `: ${obstacle}` : options.missing()}`);
  }

  async function pressKeys(chord: string): Promise<void> {
    const keys = chord.split(/(?<=.)\+(?=.)/) as KeyInput[];
    for (const key of keys) await page.keyboard.down(key);
    for (const key of keys.toReversed()) await page.keyboard.up(key);
  }

  /** What is not as expected, if anything. */
  async function mismatch({ selector, text, url }: PageExpectation): Promise<string | undefined> {
    if (url !== undefined && !page.url().includes(url)) return `the address did not contain ${url}`;
    if (text === undefined) return undefined;
    const isShown = await (selector === undefined
      ? pageShows(page, text)
      : findVisible(page, selector, (element) => element.evaluate(showsText, text)));
    return isShown ? undefined : `${selector ?? 'the page'} did not show "${text}"`;
  }

  return {
    page,
    target,
    secret: options.secret,
    navigate,
    async goto(url) {
      await recorder.settle();
      await disconnect();
      const before = recorder.requested;
      await page.goto(new URL(url, target).href).catch(async (error: unknown) => {
        // A page that redirects by script cuts its own load short.
        if (/ABORTED|canceled by/i.test(String(error)) && recorder.requested > 0) return;
        // Puppeteer names the first address, also where a later one in a chain of redirects has failed.
        throw (recorder.requested > before && recorder.unreachable()) || error;
      });
      await recorder.settle();
    },
    async click(selector, { newPage } = {}) {
      const element = await find(selector);
      await use(element, () => element.click(), { newPage, how: 'click' });
    },
    async type(selector, text) {
      await (await find(selector)).type(text);
    },
    async select(selector, value, { newPage } = {}) {
      const element = await find(selector);
      // A script may still be filling the list.
      let option = await element.evaluate(optionOf, value);
      const chosen = await awaited(
        async () => 'value' in (option = await element.evaluate(optionOf, value)) && option,
        () => `${selector} ${'problem' in option ? option.problem : ''}`,
      );
      await use(element, () => element.select(chosen.value), { newPage });
    },
    async press(key, { selector, newPage } = {}) {
      await recorder.settle();
      if (selector !== undefined) await (await find(selector)).focus();
      const how = key === 'Enter' ? 'enter' : undefined;
      await use(await findFocused(page.mainFrame()), () => pressKeys(key), { newPage, how });
    },
    async expect(given) {
      const expectation = typeof given === 'string' ? { selector: given } : given;
      // A module may pass a variable that holds nothing, and that would expect nothing.
      const checks = [expectation.selector, expectation.text, expectation.url].filter((check) => check !== undefined);
      if (checks.length === 0 || checks.includes('')) throw new Error('expect needs a selector, text or url');
      if (expectation.selector !== undefined) await find(expectation.selector);
      let problem: string | undefined;
      await awaited(
        async () => !(problem = await mismatch(expectation)),
        () => problem!,
      );
    },
  };
}
