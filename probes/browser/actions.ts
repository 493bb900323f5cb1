import type { ClickOptions, ElementHandle, Frame, Page } from 'puppeteer-core';
import { until } from '../../infra/host/until.ts';
import { publicAddress } from '../../model/credentials.ts';
import { messageOf } from '../../model/errors.ts';
import { chordChoices, keysOf } from '../journeys/keys.ts';
import type { JourneySecrets } from '../journeys/secrets.ts';
import { type Actions, nameOf, type Place, type Selector, type NewPage } from '../journeys/visit.ts';
import { browserError, isAbort } from './errors.ts';
import { expectations } from './expect.ts';
import { type FieldKind, fill, fieldKindOf } from './fields.ts';
import { findFocused } from './find.ts';
import { invalidFieldOf, optionOf, wasTakenOver, watchActivation } from './in-page.ts';
import { NotYet, type Browsing, Wait } from './locate.ts';

/** How long the page is left alone after a click. Querying it sooner would take CPU time from the handshake. */
const quietMs = 200;
/** How often a text is typed. A page may clear or redraw a field once as its scripts start, but not every time. */
const typingTries = 3;

/** The steps of a journey. They stop once `signal` aborts. */
export function actionsOn(browsing: Browsing, target: string, secrets: JourneySecrets, signal: AbortSignal): Actions {
  const { tabs, recorder, log, stepTimeoutMs } = browsing;
  const settle = (): Promise<void> => recorder.settle(signal);

  /** Waits until more than `before` pages or downloads have been asked for, or `instead` holds. False on timeout. */
  async function awaitNavigation(
    before: number,
    instead: () => Promise<boolean> | boolean = () => false,
  ): Promise<boolean> {
    const hasEnded = async (): Promise<boolean> =>
      (await recorder.until(() => recorder.asked > before, quietMs)) || instead();
    const ended = await until(hasEnded, { withinMs: stepTimeoutMs, everyMs: 0, signal });
    await settle();
    return ended ?? false;
  }
  const noPage = (cause: string): Error => new Error(`no page was asked for within ${stepTimeoutMs / 1000} s${cause}`);

  /** Watches for the page that an action loads. Call `prepare` just before the action, and `finish` after it. */
  function navigationWatch(newPage: NewPage | undefined, how?: 'click' | 'enter') {
    let used: ElementHandle | undefined;
    let [before, isExpected] = [0, false];
    return {
      async prepare(element: ElementHandle): Promise<ElementHandle> {
        const isRecorded = typeof newPage === 'string';
        isExpected =
          typeof newPage === 'boolean'
            ? newPage
            : how !== undefined && (await element.evaluate(watchActivation, how, isRecorded));
        if (isExpected || newPage === 'asserted') await recorder.disconnect();
        [used, before] = [element, recorder.asked];
        return element;
      },
      async finish(): Promise<boolean> {
        const element = used!;
        const isOver = (): Promise<boolean> | boolean =>
          !isExpected ||
          (newPage !== true &&
            (element.frame.page().isClosed() || element.frame.evaluate(wasTakenOver).catch(() => false)));
        if (await awaitNavigation(before, isOver)) return true;
        const invalid = await element.evaluate(invalidFieldOf).catch(() => undefined);
        throw noPage(invalid ? `: ${invalid}` : log.missing());
      },
    };
  }

  async function frameAt(place: Place | undefined): Promise<Frame> {
    let frame = place ? undefined : tabs.current.mainFrame();
    await new Wait(browsing, signal).until(async () => {
      if (!(frame ??= tabs.frameAt(place!)))
        throw new NotYet(`no tab or frame showed ${publicAddress(place!.target ?? target)}`);
    });
    await tabs.raise(frame!.page());
    return frame!;
  }

  /** Gives the action that selects `value`. Throws NotYet while the list lacks it, since a script may still add it. */
  async function choose(list: ElementHandle, selector: Selector, value: string): Promise<() => Promise<unknown>> {
    const option = await list.evaluate(optionOf, value);
    if ('problem' in option) throw new NotYet(`${nameOf(selector)} ${option.problem}`);
    return () => list.select(option.value);
  }

  return {
    ...expectations(browsing, signal),
    tabs,
    target,
    secrets,
    frameAt,

    async goto(url, place) {
      const address = new URL(url, target);
      secrets.hideCredentialsOf(address);
      await settle();
      const frame = await frameAt(place);
      await recorder.disconnect();
      const before = recorder.asked;
      // The recorder decides whether the load succeeded: Puppeteer's goto rejects for a download, and for a page that
      // redirects while it loads.
      let outcome: { error?: unknown } | undefined;
      void frame.goto(address.href).then(
        () => (outcome = {}),
        (error: unknown) => (outcome = { error }),
      );
      const hasBegun = (): boolean => recorder.asked > before || outcome !== undefined || signal.aborted;
      while (!hasBegun()) await recorder.until(hasBegun, stepTimeoutMs);
      if (outcome?.error) await recorder.until(() => recorder.asked > before, quietMs);
      await settle();
      const problem = outcome?.error ? browserError(messageOf(outcome.error)) : undefined;
      if (problem && recorder.asked === before && !isAbort(problem)) throw new Error(problem);
    },

    async navigate(action) {
      await settle();
      await recorder.disconnect();
      const before = recorder.asked;
      await action();
      if (!(await awaitNavigation(before))) throw noPage(log.missing());
    },

    async closeTab() {
      let tab!: Page;
      await new Wait(browsing, signal).until(async () => {
        if ((tab = tabs.current) === tabs.first) throw new NotYet('no new tab was there to close');
      });
      await tab.close();
      await tabs.raise();
    },

    async click(selector, { newPage, mouse, ...waiting } = {}) {
      const wait = new Wait(browsing, signal, waiting);
      const { prepare, finish } = navigationWatch(newPage, (mouse?.button ?? 'left') === 'left' ? 'click' : undefined);
      const options: ClickOptions = { ...mouse };
      const closed = Promise.withResolvers<void>();
      let tab: Page | undefined;
      const wasDone = await wait.until(
        async () => {
          // A pop-up that closes itself on a click may be gone before it has confirmed the click.
          if (tab?.isClosed()) return void closed.resolve();
          const element = await wait.usable(selector);
          // A recorded spot may lie outside an element that has become smaller.
          const box = mouse?.offset && (await element.boundingBox());
          options.offset =
            box && mouse.offset!.x < box.width && mouse.offset!.y < box.height ? mouse.offset : undefined;
          await prepare(element);
          tab = element.frame.page();
          return element;
        },
        (locator, stop) => Promise.race([locator.click(Object.assign(options, stop)), closed.promise]),
      );
      return wasDone && finish();
    },

    hover(selector, waiting) {
      const wait = new Wait(browsing, signal, waiting);
      return wait.until(
        () => wait.usable(selector, { mustBeEnabled: false }),
        (locator, stop) => locator.hover(stop),
      );
    },

    scroll(selector, scrollLeft, scrollTop, waiting) {
      const wait = new Wait(browsing, signal, waiting);
      return wait.until(
        async () => (await wait.find(selector, { purpose: 'use' }))[0] ?? Promise.reject(wait.nothingMatched(selector)),
        (locator, stop) => locator.scroll({ scrollLeft, scrollTop, ...stop }),
      );
    },

    async type(selector, given, { newPage, ...waiting } = {}) {
      for (let tries = 1; ; tries++) {
        const wait = new Wait(browsing, signal, { ...waiting, optional: waiting.optional && tries === 1 });
        let field!: ElementHandle;
        let kind!: FieldKind;
        let select: (() => Promise<unknown>) | undefined;
        const isThere = await wait.until(async () => {
          field = await wait.usable(selector);
          kind = await field.evaluate(fieldKindOf);
          if (kind === 'read-only') throw new NotYet(`${nameOf(selector)} was still read-only`);
          select = kind === 'list' ? await choose(field, selector, await secrets.textOf(given)) : undefined;
        });
        if (!isThere) return false;
        if (newPage === 'asserted') await recorder.disconnect();
        if (select)
          return select()
            .then(settle)
            .then(() => true);
        const text = await secrets.textOf(given);
        // A password that is part of the target's address, as the test site's is of some host names, is not redacted.
        if (kind === 'password' && !target.includes(text)) secrets.hide(text);
        const before = recorder.asked;
        signal.throwIfAborted();
        const problem = await fill(field, text, kind, kind === 'password' || secrets.isIn(text)).catch(
          (error: unknown) => `could not be typed into (${browserError(messageOf(error))})`,
        );
        // A field may send its form as soon as it is full.
        if (problem === undefined || (/replaced/.test(problem) && recorder.asked > before))
          return settle().then(() => true);
        if (tries === typingTries) throw new Error(`${nameOf(selector)} ${problem}`);
      }
    },

    async select(selector, value, { newPage, ...waiting } = {}) {
      const wait = new Wait(browsing, signal, waiting);
      const { prepare, finish } = navigationWatch(newPage);
      let select!: () => Promise<unknown>;
      const isThere = await wait.until(async () => {
        const list = await wait.usable(selector);
        select = await choose(list, selector, value);
        await prepare(list);
      });
      return isThere && select().then(finish);
    },

    async press(chord, { selector, place, newPage, ...waiting } = {}) {
      const keys = keysOf(chord);
      if (!keys) throw new Error(`press takes ${chordChoices}`);
      const wait = new Wait(browsing, signal, waiting);
      const { prepare, finish } = navigationWatch(newPage, keys.join() === 'Enter' ? 'enter' : undefined);
      if (place) await frameAt(place);
      let tab!: Page;
      const isThere = await wait.until(async () => {
        if (selector !== undefined) await (await wait.usable(selector)).focus();
        tab = await tabs.raise();
        await prepare(await findFocused(tab.mainFrame()));
      });
      if (!isThere) return false;
      const pressKeys = async (): Promise<void> => {
        for (const key of keys) await tab.keyboard.down(key);
        for (const key of keys.toReversed()) await tab.keyboard.up(key);
      };
      // A pop-up that closes itself on a key may be gone before it has confirmed the key.
      await pressKeys().catch(async (error: unknown) => {
        if (!(await recorder.until(() => tab.isClosed(), quietMs))) throw error;
      });
      return finish();
    },
  };
}
