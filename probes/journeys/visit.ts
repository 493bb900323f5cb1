import type { Page } from 'puppeteer-core';

export interface PageExpectation {
  readonly selector?: string;
  /** Shown in the element, or anywhere on the page. */
  readonly text?: string;
  /** A part of the page's address. */
  readonly url?: string;
}

export interface PageChange {
  /** Whether a new page follows. Left out, one does after a link or a form's submission, unless a script takes over. */
  readonly newPage?: boolean;
}

/** What a journey can do. A module's default export gets one. Selectors reach into frames and web components. */
export interface Visit {
  readonly page: Page;
  /** The address that relative ones start from. */
  readonly target: string;
  goto(url: string): Promise<void>;
  click(selector: string, options?: PageChange): Promise<void>;
  type(selector: string, text: string): Promise<void>;
  /** Chooses the option with this value, or else with this label. */
  select(selector: string, value: string, options?: PageChange): Promise<void>;
  /** A key such as Enter or Control+a, in the element that has the focus or in the one named. */
  press(key: string, options?: PageChange & { readonly selector?: string }): Promise<void>;
  expect(expectation: string | PageExpectation): Promise<void>;
  /** Runs an action that loads a page, on a new connection, and waits for it. `orRoute`: a new address is enough. */
  navigate(action: () => Promise<unknown>, options?: { readonly orRoute?: boolean }): Promise<void>;
  /** An environment variable, whose value is then kept out of results. */
  secret(variable: string): string;
}

/** Runs `work` as one step of the visit's record. `subject` is what the verb acts on, and never what is typed. */
export type RunStep = (verb: string, subject: string, work: () => Promise<void>) => Promise<void>;

/** A journey, as a function. */
export interface Walk {
  (visit: Visit, step: RunStep): Promise<unknown>;
  /** A module has no list of steps, so a step's number would not help its author. */
  readonly isModule?: boolean;
}
