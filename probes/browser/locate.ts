// How every step waits: a Puppeteer locator retries until the step's element can be used.
import type { ElementHandle, Frame, Locator, Page } from 'puppeteer-core';
import { messageOf } from '../../model/errors.ts';
import { nameOf, type Selector, type Waiting } from '../journeys/visit.ts';
import { findVisible, framesOf, isBadSelector } from './find.ts';
import type { Recorder } from './recorder.ts';
import type { RequestLog } from './requests.ts';
import { obstacleTo, type VisibilityQuery } from './visibility.ts';
import type { Tabs } from './tabs.ts';

/** What a visit's steps work on. */
export interface Browsing {
  readonly tabs: Tabs;
  readonly recorder: Recorder;
  readonly log: RequestLog;
  readonly stepTimeoutMs: number;
  /** The locator that all others are derived from. Its own element is never used. */
  readonly seed: Locator<Element>;
}

/**
 * The reason why a step must keep waiting. `isAbsent` means that its element has not appeared, which skips an optional
 * step.
 */
export class NotYet extends Error {
  readonly isAbsent: boolean;

  constructor(message: string, isAbsent = false) {
    super(message);
    this.isAbsent = isAbsent;
  }
}

/** Puppeteer has this method, and leaves it out of its types. */
interface Mappable {
  mapHandle(mapper: () => Promise<unknown>): Locator<Element>;
}

/**
 * Makes `Browsing.seed`. Puppeteer's own preconditions are turned off, and `obstacleTo` checks them instead:
 * Puppeteer's keep waiting on an element that the page has replaced, and do not say which of them failed.
 */
export async function seedOf(tab: Page): Promise<Locator<Element>> {
  return (await tab.evaluateHandle(() => document.documentElement as Element))
    .asLocator()
    .setTimeout(0)
    .setEnsureElementIsInTheViewport(false)
    .setWaitForEnabled(false)
    .setWaitForStableBoundingBox(false);
}

/** One step's wait. */
export class Wait {
  readonly #browsing: Browsing;
  readonly #signal: AbortSignal;
  readonly #timeoutMs: number;
  readonly #isOptional: boolean;
  #startMs = 0;
  /** The tab that a recorded selector names, for the error message. */
  #namedTab: Page | undefined;

  constructor(browsing: Browsing, signal: AbortSignal, { optional = false, timeoutMs }: Waiting = {}) {
    [this.#browsing, this.#signal, this.#isOptional] = [browsing, signal, optional];
    this.#timeoutMs = timeoutMs ?? browsing.stepTimeoutMs;
  }

  get #waitedMs(): number {
    return performance.now() - this.#startMs;
  }

  /** The visible matches in the current tab, or in the frame that a recorded selector names. */
  find(
    selector: Selector,
    query: VisibilityQuery,
    { tab = this.#browsing.tabs.current, most = 1 } = {},
  ): Promise<ElementHandle[]> {
    if (typeof selector === 'string') return findVisible(framesOf(tab), [selector], query, most);
    const frame: Frame | undefined = this.#browsing.tabs.frameAt(selector);
    this.#namedTab = frame?.page();
    return findVisible(frame ? [frame] : [], selector.anyOf, query, most);
  }

  nothingMatched(selector: Selector): NotYet {
    const hasFrames = typeof selector === 'string' && this.#browsing.tabs.current.frames().length > 1;
    return new NotYet(`nothing visible matched ${nameOf(selector)}${hasFrames ? ', in any frame,' : ''}`, true);
  }

  /** The first visible match, in the tab in front, if it is enabled, still and not covered. */
  async usable(selector: Selector, { mustBeEnabled = true } = {}): Promise<ElementHandle> {
    const [element] = await this.find(selector, { purpose: 'use' });
    if (!element) throw this.nothingMatched(selector);
    await this.#browsing.tabs.raise(element.frame.page());
    let obstacle = await element.evaluate(obstacleTo, mustBeEnabled);
    for (let frame = element.frame; !obstacle && frame.parentFrame(); frame = frame.parentFrame()!)
      obstacle = await (await frame.frameElement())?.evaluate(obstacleTo, false);
    if (obstacle) throw new NotYet(`${nameOf(selector)} ${obstacle}`);
    return element;
  }

  /**
   * Retries `attempt` until it no longer throws, then runs `action` on the element that it gives. If the action finds
   * the element gone or covered, both start again. A page that the site loads meanwhile may fail the step. The deadline
   * is checked only between attempts, so that no click is cut in half. Gives false if the step was skipped.
   */
  async until(
    attempt: () => Promise<ElementHandle | void>,
    action: (locator: Locator<Element>, options: { signal: AbortSignal }) => Promise<unknown> = (locator, options) =>
      locator.waitHandle(options),
  ): Promise<boolean> {
    const { tabs, recorder, log, seed } = this.#browsing;
    await recorder.settle(this.#signal);
    this.#startMs = performance.now();
    const stop = new AbortController();
    let fatal: unknown;
    let problem = undefined as NotYet | undefined;
    let wasLast = false;
    const giveUp = (error?: unknown): never => {
      fatal = error;
      stop.abort();
      throw error;
    };
    const locator = (seed as unknown as Mappable).mapHandle(async () => {
      if (wasLast) giveUp();
      await recorder.settle(this.#signal).catch(giveUp);
      wasLast = this.#waitedMs >= this.#timeoutMs;
      try {
        const element = await attempt();
        problem = undefined;
        await recorder.vitalsNoted;
        if (this.#signal.aborted) giveUp(this.#signal.reason);
        return element;
      } catch (error) {
        if (error instanceof NotYet) problem = error;
        else if (isBadSelector(error)) giveUp(error);
        throw error;
      }
    });
    try {
      await action(locator, { signal: stop.signal });
      return true;
    } catch (error) {
      if (fatal !== undefined || !stop.signal.aborted) throw fatal ?? error;
      await recorder.settle(this.#signal);
      if (problem?.isAbsent && this.#isOptional) return false;
      // The locator keeps the last attempt's error behind its own.
      const last = ((error as Error).cause as Error | undefined)?.cause ?? error;
      const cause = problem?.message ?? messageOf(last).replace(/^Node is/, 'the element was');
      // The usual cause of a missing element or text is that the site has shown another page.
      const tab = this.#namedTab ?? tabs.current;
      const address = tab.url().startsWith('http') ? `, on ${tab.url()}` : '';
      const where = cause.includes('the site') ? '' : `${tab === tabs.first ? '' : ', in a new tab'}${address}`;
      const waited = / (was (still|covered)|kept being) /.test(cause) ? 'after' : 'within';
      throw new Error(`${cause} ${waited} ${this.#timeoutMs / 1000} s${where}${log.missing()}`, { cause: error });
    } finally {
      stop.abort();
    }
  }
}
