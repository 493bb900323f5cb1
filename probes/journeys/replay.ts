// Walks a recording with the actions that every journey has.
import {
  mouseButtonMap,
  type Selector as RecordedSelector,
  selectorToPElementSelector,
  StepType,
} from '@puppeteer/replay';
import type { KeyInput } from 'puppeteer-core';
import { publicAddress } from '../../model/credentials.ts';
import { hasArrived, isSamePage, siteOf } from './address.ts';
import { isInert, loadsWebPage, type Recording, type ReplayStep } from './recording.ts';
import { type Actions, type Place, type RunStep, type Selector, runFinally, type Walk } from './visit.ts';
import { typedOf } from './yaml.ts';

const isModifier = (key: string): boolean => /^(Shift|Control|Alt|Meta)/.test(key);
const asserts = (step: ReplayStep | undefined): boolean => Boolean(step?.assertedEvents?.length);

/** The selector to show in records and errors. It avoids `text/` ones, which the Recorder makes from what was typed. */
function selectorName(selectors: readonly RecordedSelector[]): string {
  const shown = selectors
    .map((selector) => [selector].flat())
    .find((parts) => !parts.some((part) => part.startsWith('text/')));
  return shown?.join(' ') ?? [selectors[0]!].flat().join(' ');
}

/** What the step acts on. A key is shown only if it has a name, such as Enter: a character may belong to a password. */
function subjectOf(step: ReplayStep): string {
  if (step.type === StepType.Navigate) return publicAddress(step.url);
  if ('key' in step) return [...step.key].length > 1 ? step.key : '';
  return 'selectors' in step && step.selectors ? selectorName(step.selectors) : '';
}

/** Plays one list of a recording's steps. */
class Player {
  readonly #recording: Recording;
  readonly #steps: readonly ReplayStep[];
  readonly #actions: Actions;
  /** Where the last action began: the address, and the length of the trail. */
  #start = { address: '', seen: 0 };
  /** The last address that the recording asserted. */
  #asserted = '';

  constructor(recording: Recording, steps: readonly ReplayStep[], actions: Actions) {
    [this.#recording, this.#steps, this.#actions] = [recording, steps, actions];
  }

  /** Plays one step. Skipped steps are recorded too, so that each keeps the number that it has in the file. */
  play(step: ReplayStep, run: RunStep, isSkipped = false): Promise<boolean> {
    return run(step.type, subjectOf(step), async () => {
      if (isSkipped) return false;
      const { tabs } = this.#actions;
      // The page often changes after a key is down, and the Recorder then notes that on the key's way up.
      if (step.type !== StepType.KeyUp) {
        const tab = tabs.frameAt(this.#placeOf(step))?.page() ?? tabs.current;
        this.#start = { address: step.type === StepType.Navigate ? '' : tab.url(), seen: tabs.trail.length };
      }
      if ((await this.#act(step)) === false) return false;
      if (asserts(step)) await this.#awaitArrival(step);
      return true;
    });
  }

  /** The address on the target, if it was recorded on the recording's own site. */
  #onTarget(address: string): string {
    const url = URL.parse(address);
    if (url?.origin !== this.#recording.origin) return address;
    const { origin } = new URL(this.#actions.target);
    // A user and a password in it belong to the copy of the site that it was recorded on.
    return origin === url.origin ? address : origin + url.pathname + url.search + url.hash;
  }

  #placeOf(step: ReplayStep): Place {
    const target = step.target === undefined || step.target === 'main' ? undefined : this.#onTarget(step.target);
    return { target, frame: 'frame' in step ? step.frame : undefined };
  }

  #selectorOf(step: ReplayStep & { selectors: RecordedSelector[] }): Selector {
    return {
      ...this.#placeOf(step),
      name: selectorName(step.selectors),
      anyOf: step.selectors.map(selectorToPElementSelector),
    };
  }

  /**
   * Waits for the navigation that the step asserts. Titles are ignored: Chrome often records that of the page before.
   */
  async #awaitArrival(step: ReplayStep): Promise<void> {
    const { tabs } = this.#actions;
    const place = this.#placeOf(step);
    const wanted = step.assertedEvents!.at(-1)!.url;
    const { address: from, seen } = this.#start;
    const move = { from: this.#asserted, to: (this.#asserted = wanted ?? '') };
    // A login or payment host may be another for each copy of the site, so only the site's own is compared.
    const own = [
      this.#actions.target,
      this.#recording.origin,
      tabs.trail.find((address) => address.startsWith('http')) ?? '',
    ].map(siteOf);
    const isOnSite = (address: string): boolean =>
      URL.parse(move.to)?.origin !== this.#recording.origin || own.includes(siteOf(address));
    const shown = (address: string): string => publicAddress(this.#actions.secrets.redact(address));
    await this.#actions.waitUntil(
      () => {
        const frame = tabs.frameAt(place);
        const isInFrame = frame?.parentFrame() && wanted && isSamePage(frame.url(), wanted);
        const trail = tabs.trail.slice(seen);
        if (
          isInFrame ||
          (wanted ? hasArrived(from, trail.filter(isOnSite), move) : trail.length > 0 || frame?.parentFrame())
        )
          return undefined;
        if (!wanted) return 'no page was asked for';
        const [goal, now] = [shown(this.#onTarget(wanted)), shown((frame?.page() ?? tabs.current).url())];
        if (trail.length === 0) return `the recording goes to ${goal}, but the site did not leave ${now}`;
        return `the recording goes to ${goal}, but the site went to ${now}${goal === now ? ' with another query or fragment' : ''} and no further`;
      },
      { timeoutMs: step.timeout ?? this.#recording.timeoutMs },
    );
  }

  async #act(step: ReplayStep): Promise<boolean | void> {
    const actions = this.#actions;
    const place = this.#placeOf(step);
    const waiting = { optional: step.optional, timeoutMs: step.timeout ?? this.#recording.timeoutMs };
    const acting = { ...waiting, newPage: asserts(step) ? 'asserted' : 'silent' } as const;
    switch (step.type) {
      case StepType.Navigate:
        return loadsWebPage(step) && actions.goto(this.#onTarget(step.url), place);
      case StepType.Click:
      case StepType.DoubleClick: {
        const mouse = {
          count: step.type === StepType.Click ? 1 : 2,
          button: step.button && mouseButtonMap.get(step.button),
          delay: step.duration,
          offset: { x: step.offsetX, y: step.offsetY },
        };
        return actions.click(this.#selectorOf(step), { ...acting, mouse });
      }
      case StepType.Hover:
        return actions.hover(this.#selectorOf(step), waiting);
      case StepType.Change:
        return actions.type(this.#selectorOf(step), typedOf({ ...step, text: step.value }), acting);
      case StepType.KeyDown: {
        if (isInert(step.key)) return false;
        if (isModifier(step.key)) return (await actions.frameAt(place)).page().keyboard.down(step.key as KeyInput);
        const up = this.#steps.slice(this.#steps.indexOf(step) + 1).find(({ type }) => type !== StepType.KeyDown);
        const newPage = up?.type === StepType.KeyUp && asserts(up) ? 'asserted' : acting.newPage;
        return actions.press(step.key, { ...waiting, place, newPage });
      }
      case StepType.KeyUp:
        // Any other key was let go as soon as it was pressed.
        return isModifier(step.key) ? actions.tabs.current.keyboard.up(step.key as KeyInput) : undefined;
      case StepType.Scroll: {
        const [x, y] = [step.x ?? 0, step.y ?? 0];
        if ('selectors' in step && step.selectors) return actions.scroll(this.#selectorOf(step), x, y, waiting);
        return (await actions.frameAt(place)).evaluate((left, top) => scroll(left, top), x, y);
      }
      case StepType.SetViewport: {
        const { width, height, deviceScaleFactor, isMobile, hasTouch, isLandscape } = step;
        return (await actions.frameAt(place))
          .page()
          .setViewport({ width, height, deviceScaleFactor, isMobile, hasTouch, isLandscape });
      }
      case StepType.WaitForElement:
        return actions.expectCount(this.#selectorOf(step), step, waiting);
      case StepType.WaitForExpression: {
        const holds = async (): Promise<unknown> =>
          actions.tabs
            .frameAt(place)
            ?.evaluate(`(async () => Boolean(await (${step.expression.replace(/;\s*$/, '')}\n)))()`);
        return actions.waitUntil(
          async () => ((await holds()) ? undefined : 'the expression did not become true'),
          waiting,
        );
      }
      case StepType.Close: {
        const tab = actions.tabs.frameAt(place)?.page();
        return tab !== undefined && tab !== actions.tabs.first && tab.close();
      }
      default:
        // DevTools' throttling would pass for the real network.
        return false;
    }
  }
}

export function walkOfRecording(recording: Recording): Walk {
  const finish: Walk['finally'] = (actions, run) => {
    const player = new Player(recording, recording.finally, actions);
    return runFinally(recording.finally, loadsWebPage, (step, isSkipped) => player.play(step, run, isSkipped));
  };
  return {
    async steps(actions, run) {
      const player = new Player(recording, recording.steps, actions);
      for (const step of recording.steps) await player.play(step, run);
    },
    finally: recording.finally.length > 0 ? finish : undefined,
  };
}
