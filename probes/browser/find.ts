// Finds visible elements, in any frame and inside web components.
import { setTimeout as sleep } from 'node:timers/promises';
import type { ElementHandle, Frame, Page } from 'puppeteer-core';
import { messageOf } from '../../model/errors.ts';
import { focusedElement } from './in-page.ts';
import { isVisible, type VisibilityQuery } from './visibility.ts';

/** How long a child frame gets to answer. One that has not loaded never does. */
const frameAnswerMs = 2000;

export function isBadSelector(error: unknown): boolean {
  return /valid selector|Unknown selector|SyntaxError|valid XPath/i.test(messageOf(error));
}

async function isShown(frame: Frame, { purpose }: VisibilityQuery): Promise<boolean> {
  const parent = frame.parentFrame();
  if (!parent) return true;
  return Boolean(await (await frame.frameElement())?.evaluate(isVisible, { purpose })) && isShown(parent, { purpose });
}

/** Up to `most` visible matches in one frame. Most steps need only the first match, which is the cheapest to get. */
async function visibleIn(
  frame: Frame,
  selector: string,
  query: VisibilityQuery,
  most: number,
): Promise<ElementHandle[]> {
  // Puppeteer's own query takes several round trips, and is needed only for its own kinds of selector.
  const quick = most === 1 ? frame.evaluateHandle((css) => document.querySelector(css), selector) : undefined;
  const first = (await quick?.catch(() => undefined))?.asElement() as ElementHandle | null | undefined;
  const found = first && (await first.evaluate(isVisible, query)) ? [first] : [];
  if (found.length === 0) {
    // `pierce/` takes only plain CSS, and not Puppeteer's own kinds of selector.
    const pierced = await frame.$$(`pierce/${selector}`).catch(() => []);
    for (const element of pierced.length > 0 ? pierced : await frame.$$(selector)) {
      if (found.length < most && (await element.evaluate(isVisible, query))) found.push(element);
    }
  }
  return found.length > 0 && (await isShown(frame, query)) ? found : [];
}

/**
 * The visible matches of the first of `selectors` that has any, in the first of `frames` that has any. It throws if the
 * first frame cannot be asked, as while its page is being replaced: that is not the same as finding nothing.
 */
export async function findVisible(
  frames: readonly Frame[],
  selectors: readonly string[],
  query: VisibilityQuery,
  most = 1,
): Promise<ElementHandle[]> {
  async function ask(frame: Frame): Promise<ElementHandle[]> {
    const errors: unknown[] = [];
    for (const selector of selectors) {
      const found = await visibleIn(frame, selector, query, most).catch((error: unknown) => void errors.push(error));
      if (found?.length) return found;
    }
    if (errors.length === selectors.length) throw errors[0];
    return [];
  }
  const [main, ...others] = frames;
  const own = main ? await ask(main) : [];
  if (own.length > 0) return own;
  const answers = others.map((frame) =>
    Promise.race([ask(frame).catch(() => []), sleep(frameAnswerMs, [], { ref: false })]),
  );
  return (await Promise.all(answers)).find((answer) => answer.length > 0) ?? [];
}

/** The tab's frames, the main one first. */
export function framesOf(tab: Page): Frame[] {
  return [...new Set([tab.mainFrame(), ...tab.frames()])];
}

export async function findFocused(frame: Frame): Promise<ElementHandle> {
  const element = await frame.evaluateHandle(focusedElement);
  const inner = await element.contentFrame();
  return inner ? findFocused(inner) : element;
}
