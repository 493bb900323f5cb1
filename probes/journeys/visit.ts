import type { ClickOptions, Frame, Page } from 'puppeteer-core';
import type { JourneySecrets, Typed } from './secrets.ts';

export interface Expectation {
  readonly selector?: string;
  /** Shown in the element, or anywhere on the page. */
  readonly text?: string;
  /** A part of the page's address. */
  readonly url?: string;
  /** A selector that nothing visible may match. */
  readonly absent?: string;
}

export interface Optional {
  /** The step is skipped if its element does not appear. */
  readonly optional?: boolean;
}

export interface PageChange extends Optional {
  /** Whether a new page follows. Left out, one does after a link or a form's submission, unless a script takes over. */
  readonly newPage?: boolean;
}

/**
 * What a module can do. Selectors reach into the frames and web components of the current tab. A step gives false if it
 * was skipped.
 */
export interface Visit {
  /** The first tab. */
  readonly page: Page;
  /** The tab that the journey is in now. */
  tab(): Page;
  /** The address that relative ones start from. */
  readonly target: string;
  goto(url: string): Promise<boolean>;
  click(selector: string, options?: PageChange): Promise<boolean>;
  type(selector: string, text: Typed, options?: Optional): Promise<boolean>;
  /** Chooses the option with this value, or else with this label. */
  select(selector: string, value: string, options?: PageChange): Promise<boolean>;
  /** A key such as Enter or Control+a, in the element that has the focus or in the one named. */
  press(key: string, options?: PageChange & { readonly selector?: string }): Promise<boolean>;
  expect(expectation: string | (Expectation & Optional), options?: Optional): Promise<boolean>;
  /** Closes the new tab or pop-up that the journey is in, and returns to the tab before it. */
  close(): Promise<boolean>;
  /** Runs an action that loads a page, on a new connection, and waits for it. */
  navigate(action: () => Promise<unknown>): Promise<boolean>;
  /** An environment variable, whose value is then kept out of results. */
  secret(variable: string): string;
  /** The present one-time code for the secret in this variable. */
  totp(variable: string): string;
}

/** Where a recorded step happened. */
export interface Place {
  /** The address of a pop-up, or of another site's frame. Left out, the first tab. */
  readonly target?: string | undefined;
  /** The path from there to a frame: each frame's index among its siblings. */
  readonly frame?: readonly number[] | undefined;
}

/** A recording has several selectors for one element, and says where it is. */
export type Selector = string | (Place & { readonly name: string; readonly anyOf: readonly string[] });

export const nameOf = (selector: Selector): string => (typeof selector === 'string' ? selector : selector.name);

export interface Waiting extends Optional {
  /** In place of `step_timeout`. */
  readonly timeoutMs?: number | undefined;
}

/**
 * Whether a new page follows an action. A recorded step is `asserted` if it has a navigation event and `silent` if not;
 * the player checks the event itself.
 */
export type NewPage = boolean | 'asserted' | 'silent';

type Acting = Waiting & { readonly newPage?: NewPage | undefined };

export interface Count {
  readonly count?: number;
  readonly operator?: '>=' | '==' | '<=';
  /** False negates the condition. */
  readonly visible?: boolean;
  readonly attributes?: Record<string, string>;
  readonly properties?: object;
}

/** What the browser does for YAML, recordings and modules alike. An action gives false if it was skipped. */
export interface Actions {
  readonly tabs: {
    readonly first: Page;
    readonly current: Page;
    readonly trail: readonly string[];
    frameAt(place: Place): Frame | undefined;
  };
  readonly target: string;
  readonly secrets: JourneySecrets;
  /** Waits for the frame, and brings its tab to the front. */
  frameAt(place: Place): Promise<Frame>;
  goto(url: string, place?: Place): Promise<void>;
  navigate(action: () => Promise<unknown>): Promise<void>;
  closeTab(): Promise<void>;
  click(selector: Selector, options?: Acting & { readonly mouse?: ClickOptions }): Promise<boolean>;
  hover(selector: Selector, options?: Waiting): Promise<boolean>;
  scroll(selector: Selector, left: number, top: number, options?: Waiting): Promise<boolean>;
  type(selector: Selector, text: Typed, options?: Acting): Promise<boolean>;
  select(selector: Selector, value: string, options?: Acting): Promise<boolean>;
  press(chord: string, options?: Acting & { readonly selector?: string; readonly place?: Place }): Promise<boolean>;
  expect(expectation: Expectation, options?: Waiting): Promise<boolean>;
  expectCount(selector: Selector, count: Count, options?: Waiting): Promise<boolean>;
  /** Waits until `problemOf` gives undefined. Its last answer is the error on timeout. */
  waitUntil(problemOf: () => Promise<string | undefined> | string | undefined, options?: Waiting): Promise<void>;
}

/**
 * Runs `work` as one step of the visit's record. `subject` is what the verb acts on, and never what is typed. Both give
 * false for a step that was skipped.
 */
export type RunStep = (verb: string, subject: string, work: () => Promise<boolean | void>) => Promise<boolean>;

export type WalkPart = (actions: Actions, step: RunStep) => Promise<unknown>;

/** A journey that is ready to run, whichever format it was written in. */
export interface Walk {
  readonly steps: WalkPart;
  /** Runs afterwards, also if the steps failed or ran out of time. */
  readonly finally?: WalkPart | undefined;
  /** A module has no list of steps, so a step's number would not help its author. */
  readonly isModule?: boolean;
}

/**
 * Runs each of a list of `finally` steps. After one fails, the next could act on the wrong page, so the list goes on at
 * its next step that loads an address. Throws the first failure at the end.
 */
export async function runFinally<Step>(
  steps: readonly Step[],
  loadsAddress: (step: Step) => boolean,
  perform: (step: Step, isSkipped: boolean) => Promise<unknown>,
): Promise<void> {
  const failures: unknown[] = [];
  let hasFailed = false;
  for (const step of steps) {
    hasFailed &&= !loadsAddress(step);
    await perform(step, hasFailed).catch((error: unknown) => {
      failures.push(error);
      hasFailed = true;
    });
  }
  if (failures.length > 0) throw failures[0];
}
