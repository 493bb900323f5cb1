import { basename, extname, join } from 'node:path';
import type { Page } from 'puppeteer-core';
import { z } from 'zod';
import { name as nameField, variableName } from '../../model/config/fields.ts';
import { builtInJourneys } from '../../model/config/probes.ts';
import { InputError } from '../../model/errors.ts';
import { type Environment, secretFromEnvironment } from '../../model/secret.ts';
import { readUserFile, readUserText } from '../../model/text.ts';
import { parseYaml } from '../../model/yaml.ts';

export interface PageExpectation {
  readonly selector?: string;
  /** Shown in the element, or anywhere on the page. */
  readonly text?: string;
  /** A part of the page's address. */
  readonly url?: string;
}

/** What a journey can do. A Puppeteer module's default export gets one. */
export interface Visit {
  readonly page: Page;
  /** The address that relative ones start from. */
  readonly target: string;
  goto(url: string): Promise<void>;
  /** A link or a submit button loads a new page. `newPage` says so for other elements, or denies it. */
  click(selector: string, options?: { newPage?: boolean }): Promise<void>;
  type(selector: string, text: string): Promise<void>;
  expect(expectation: string | PageExpectation): Promise<void>;
  /** Runs an action that loads a page, on a new connection, and waits for that page. */
  navigate(action: () => Promise<unknown>): Promise<void>;
  /** An environment variable, whose value is then kept out of results. */
  secret(variable: string): string;
}

// YAML reads 01234 as the number 1234, so a number is never taken for text.
const text = z.string({ error: ({ input }) => (input === undefined ? undefined : 'must be text: put it in quotes') });
const selector = text.min(1, 'must be a selector');
const orSelector = <Schema extends z.ZodType>(schema: Schema): z.ZodType<z.output<Schema>> =>
  z.preprocess((value) => (typeof value === 'string' ? { selector: value } : value), schema);
const count = (object: object): number => Object.values(object).filter((value) => value !== undefined).length;
const isAddress = (url: string): boolean => /^https?:$/.test(URL.parse(url, 'https://target.invalid')?.protocol ?? '');

const stepSchema = z
  .strictObject({
    goto: text.refine(isAddress, 'must be a path, or an http:// or https:// URL').optional(),
    click: orSelector(z.strictObject({ selector, new_page: z.boolean().optional() })).optional(),
    type: z
      .strictObject({ selector, text: text.optional(), env: variableName.optional() })
      .refine(({ text, env }) => count({ text, env }) === 1, 'needs either text or env')
      .optional(),
    expect: orSelector(
      z
        .strictObject({ selector: selector.optional(), text: selector.optional(), url: selector.optional() })
        .refine((expectation) => count(expectation) > 0, 'needs a selector, text or url'),
    ).optional(),
  })
  .refine((step) => count(step) === 1, {
    error: 'a step is one of goto, click, type and expect. Put a selector that starts with # in quotes',
    when: ({ issues }) => issues.length === 0,
  });

const journeySchema = z.strictObject({
  name: nameField.optional(),
  steps: z.array(stepSchema).refine((steps) => steps[0]?.goto !== undefined, 'must start with a goto'),
});

export type Step = z.output<typeof stepSchema>;
export type Journey = { readonly name: string } & ({ readonly steps: readonly Step[] } | { readonly module: string });

/** Reads a built-in journey or a file, and checks that its secrets are set. */
export function loadJourney(nameOrFile: string, env: Environment): Journey {
  if (nameOrFile === 'page') return { name: 'page', steps: [{ goto: '' }] };
  const file = builtInJourneys.includes(nameOrFile) ? join(import.meta.dirname, `${nameOrFile}.yaml`) : nameOrFile;
  const name = basename(file, extname(file));
  if (!/\.ya?ml$/i.test(file)) {
    readUserFile(file, 'the journey');
    return { name, module: file };
  }
  const journey = parseYaml(file, readUserText(file, 'the journey'), journeySchema);
  for (const { type } of journey.steps) if (type?.env) secretFromEnvironment(env, type.env, file);
  return { name: journey.name ?? name, steps: journey.steps };
}

export function loadJourneys(namesOrFiles: readonly string[], env: Environment): Journey[] {
  const journeys = [...new Set(namesOrFiles)].map((nameOrFile) => loadJourney(nameOrFile, env));
  const twice = journeys.find(({ name }, index) => journeys.findIndex((other) => other.name === name) < index);
  if (twice) throw new InputError(`two journeys are named ${twice.name}, so their results could not be told apart`);
  return journeys;
}
