// Finds what a person sees on a page: in any frame, and inside web components.
import { setTimeout as sleep } from 'node:timers/promises';
import type { ElementHandle, Frame, Page } from 'puppeteer-core';
import { messageOf } from '../../model/errors.ts';
import { focusedElement, showsText } from './in-page.ts';

/** A frame that has not loaded never answers. */
const frameAnswerMs = 2000;

async function isShown(frame: Frame): Promise<boolean> {
  const parent = frame.parentFrame();
  return !parent || (Boolean(await (await frame.frameElement())?.isVisible()) && isShown(parent));
}

/** The first answer of a frame that is shown. The page's own comes first, and is the only one that most steps need. */
async function inFrames<T>(page: Page, ask: (frame: Frame) => Promise<T | undefined>): Promise<T | undefined> {
  const main = page.mainFrame();
  const own = await ask(main).catch((error: unknown) => {
    if (/valid selector|Unknown selector|SyntaxError/i.test(messageOf(error))) throw error;
    // The page was replaced meanwhile.
    return undefined;
  });
  if (own !== undefined) return own;
  const answers = page
    .frames()
    .filter((frame) => frame !== main)
    .map((frame) => {
      const answer = ask(frame).then(async (found) =>
        found !== undefined && (await isShown(frame)) ? found : undefined,
      );
      return Promise.race([answer.catch(() => undefined), sleep(frameAnswerMs, undefined, { ref: false })]);
    });
  return (await Promise.all(answers)).find((answer) => answer !== undefined);
}

/** The first visible match that `accept` takes. */
export function findVisible(
  page: Page,
  selector: string,
  accept: (element: ElementHandle) => Promise<boolean> | boolean = () => true,
): Promise<ElementHandle | undefined> {
  const firstOf = async (elements: readonly (ElementHandle | null)[]): Promise<ElementHandle | undefined> => {
    for (const element of elements)
      if (element && (await element.isVisible()) && (await accept(element))) return element;
    return undefined;
  };
  return inFrames(
    page,
    async (frame) =>
      (await firstOf([await frame.$(selector)])) ??
      // `pierce/` takes only plain CSS, and not Puppeteer's own kinds of selector.
      firstOf(await frame.$$(`pierce/${selector}`).catch(() => frame.$$(selector))),
  );
}

export async function pageShows(page: Page, text: string): Promise<boolean> {
  return (await inFrames(page, async (frame) => (await frame.$eval('body', showsText, text)) || undefined)) ?? false;
}

export async function findFocused(frame: Frame): Promise<ElementHandle> {
  const element = await frame.evaluateHandle(focusedElement);
  const inner = await element.contentFrame();
  return inner ? findFocused(inner) : element;
}
