import type { Frame, Page } from 'puppeteer-core';
import { isSamePage, siteOf } from '../journeys/address.ts';
import type { Place } from '../journeys/visit.ts';

/**
 * The tabs and pop-ups of a visit. The journey is in the newest one until that closes, and a step sees no other unless
 * a recording names it: the opener may well show what a broken new tab lacks.
 */
export class Tabs {
  readonly first: Page;
  /** Each address that a tab has shown, in order, whether a page was loaded or a script changed it. */
  readonly trail: string[] = [];
  /** In stacking order: the last is in front. */
  #tabs: Page[] = [];
  readonly #onOpen: ((tab: Page) => void)[] = [];
  #raised: Page;

  constructor(first: Page) {
    this.first = this.#raised = first;
    this.add(first);
    const context = first.browserContext();
    const addAll = (tabs: Page[]): void => tabs.forEach((tab) => this.add(tab));
    // In Firefox a frame is a target of the type `page` too.
    context.on('targetcreated', () => void context.pages().then(addAll, () => {}));
  }

  get current(): Page {
    return this.open.at(-1) ?? this.first;
  }

  get open(): Page[] {
    return this.#tabs.filter((tab) => !tab.isClosed());
  }

  /** Calls `listener` for each tab, present or later. */
  forEach(listener: (tab: Page) => void): void {
    this.#onOpen.push(listener);
    this.#tabs.forEach(listener);
  }

  /** Registers a new tab, and makes it the current one. */
  add(tab: Page): void {
    if (this.#tabs.includes(tab)) return;
    this.#tabs.push(tab);
    tab.on('dialog', (dialog) => void dialog.accept().catch(() => {}));
    tab.on('framenavigated', (frame) => void (frame.parentFrame() ?? this.trail.push(frame.url())));
    tab.setDefaultNavigationTimeout(0);
    for (const listener of this.#onOpen) listener(tab);
  }

  /** Makes the tab the current one. */
  enter(tab: Page): void {
    this.#tabs = [...this.#tabs.filter((other) => other !== tab), tab];
  }

  /** Puts the tab behind all others. */
  leave(tab: Page): void {
    this.#tabs = [tab, ...this.#tabs.filter((other) => other !== tab)];
  }

  /** Makes the tab the current one, and has the browser draw it at the first tab's size. */
  async raise(tab: Page = this.current): Promise<Page> {
    this.enter(tab);
    if (tab === this.#raised && this.open.length === 1) return tab;
    this.#raised = tab;
    const { width, height } = this.first.viewport()!;
    if (tab.viewport()?.width !== width) await tab.setViewport({ width, height });
    await tab.bringToFront();
    return tab;
  }

  /** The frame that a recorded step names, if it is there yet. */
  frameAt({ target, frame: path = [] }: Place): Frame | undefined {
    const later = this.open.filter((tab) => tab !== this.first).reverse();
    const top =
      target === undefined
        ? this.first.mainFrame()
        : ([...later, this.first]
            .flatMap((tab) => tab.frames())
            .find((frame) => siteOf(frame.url()) === siteOf(target) && isSamePage(frame.url(), target)) ??
          later[0]?.mainFrame());
    return path.reduce<Frame | undefined>((frame, index) => frame?.childFrames()[index], top);
  }
}
