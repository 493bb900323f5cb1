import type { ElementHandle, Page } from 'puppeteer-core';
import { until } from '../../infra/host/until.ts';
import type { PageExpectation, Visit } from '../journeys/journey.ts';
import type { Engine } from './engine.ts';
import type { Recorder } from './recorder.ts';

export interface ActionOptions {
  readonly target: string;
  /** How long a step waits for an element or a text. */
  readonly stepTimeoutMs: number;
  secret(variable: string): string;
}

type Watched = typeof globalThis & { firstflightClickWasCancelled?: () => boolean };

/** Runs in the page. Says whether a click on `element` would load a page, and watches for a script that cancels it. */
function watchClick(element: Element): boolean {
  const link = element.closest('a[href]') as HTMLAnchorElement | null;
  const button = element.closest('button, input') as HTMLButtonElement | null;
  const form = button && ['submit', 'image'].includes(button.type) ? button.form : null;
  const staysInTab = (node: Element): boolean => /^(|_self|_top|_parent)$/.test(node.getAttribute('target') ?? '');
  const isAnchor = link?.href.includes('#') && link.href.split('#')[0] === location.href.split('#')[0];
  const follows = link && /^https?:/.test(link.href) && !isAnchor && !link.hasAttribute('download') && staysInTab(link);
  const submits = form && form.getAttribute('method') !== 'dialog' && staysInTab(form);
  if (!follows && !submits) return false;
  const events: Event[] = [];
  for (const type of ['click', 'submit'])
    addEventListener(type, (seen) => events.push(seen), { capture: true, once: true });
  (globalThis as Watched).firstflightClickWasCancelled = () => events.some((event) => event.defaultPrevented);
  return true;
}

/** The steps of a journey, on one tab. */
export function actionsOn(page: Page, engine: Engine, recorder: Recorder, options: ActionOptions): Visit {
  const { target, stepTimeoutMs } = options;
  const waited = `within ${stepTimeoutMs / 1000} s`;
  const disconnect = (): Promise<void> => recorder.disconnect(() => engine.closeConnections(page));

  async function find(selector: string): Promise<ElementHandle> {
    await recorder.settle();
    const element = await page.waitForSelector(selector, { visible: true }).catch((error: unknown) => {
      throw error instanceof Error && error.name === 'TimeoutError'
        ? new Error(`nothing visible matched ${selector} ${waited}`)
        : error;
    });
    // The site may have gone to another page meanwhile.
    await recorder.settle();
    return element!;
  }

  async function navigate(action: () => Promise<unknown>): Promise<void> {
    await recorder.settle();
    await disconnect();
    const before = recorder.requested;
    await action();
    if (!(await recorder.until(() => recorder.requested > before, stepTimeoutMs))) {
      throw new Error(`no page was asked for ${waited}`);
    }
    await recorder.settle();
  }

  async function clickAndFollow(element: ElementHandle): Promise<void> {
    await disconnect();
    const before = recorder.requested;
    const hasLeft = (): boolean => recorder.requested > before;
    await element.click();
    // Asking the page at once would take CPU time from the handshake.
    if (!(await recorder.until(hasLeft, 200))) {
      const wasCancelled = await page
        .evaluate(() => (globalThis as Watched).firstflightClickWasCancelled?.())
        .catch(() => false);
      if (wasCancelled || (await recorder.until(hasLeft, stepTimeoutMs))) return;
      throw new Error(`no page was asked for ${waited}: is the element covered or disabled, or its form not valid?`);
    }
  }

  /** What is not as expected, if anything. */
  async function mismatch({ selector, text, url }: PageExpectation): Promise<string | undefined> {
    await recorder.settle();
    if (url !== undefined && !page.url().includes(url)) return `the address did not contain ${url}`;
    if (text === undefined) return undefined;
    const shown = await page.$eval(selector ?? 'body', (element) => (element as HTMLElement).innerText).catch(() => '');
    const squeeze = (words: string): string => words.replace(/\s+/g, ' ').trim().normalize();
    return squeeze(shown).includes(squeeze(text)) ? undefined : `${selector ?? 'the page'} did not show "${text}"`;
  }

  return {
    page,
    target,
    secret: options.secret,
    navigate,
    async goto(url) {
      await recorder.settle();
      await disconnect();
      await page.goto(new URL(url, target).href).catch(async (error: unknown) => {
        // A page that redirects by script cuts its own load short.
        if (!/ABORTED|canceled by/i.test(String(error)) || recorder.requested === 0) throw error;
      });
      await recorder.settle();
    },
    async click(selector, { newPage } = {}) {
      const element = await find(selector);
      if (newPage) return navigate(() => element.click());
      if (newPage === undefined && (await element.evaluate(watchClick))) await clickAndFollow(element);
      else await element.click();
      await recorder.settle();
    },
    async type(selector, text) {
      await (await find(selector)).type(text);
    },
    async expect(given) {
      const expectation = typeof given === 'string' ? { selector: given } : given;
      if (expectation.selector !== undefined) await find(expectation.selector);
      let problem: string | undefined;
      await until(async () => !(problem = await mismatch(expectation)), { withinMs: stepTimeoutMs });
      if (problem) throw new Error(`${problem} ${waited}`);
    },
  };
}
