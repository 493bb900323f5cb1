// Journeys as YAML: the steps that a file can have.
import { visit } from 'yaml';
import { z } from 'zod';
import { name } from '../../model/config/fields.ts';
import { requestHeaders, retries } from '../../model/config/probes.ts';
import { InputError } from '../../model/errors.ts';
import { limits, printable } from '../../model/text.ts';
import { readYamlDocument, readYamlText } from '../../model/yaml-document.ts';
import { parseYaml } from '../../model/yaml.ts';
import { chordChoices, keysOf } from './keys.ts';
import type { Typed } from './secrets.ts';

// YAML reads 01234 as the number 1234, so a number is never taken for text.
const text = z.string({ error: ({ input }) => (input === undefined ? undefined : 'must be text: put it in quotes') });
const selector = text
  .min(1, 'must be a selector')
  .describe(
    'A Puppeteer selector. The first visible match counts, in the page, its frames or its open web components.',
  );
/** Lets one value stand for a set of keys with only `key`. */
const orJust = <Schema extends z.ZodType>(key: string, schema: Schema): z.ZodType<z.output<Schema>> =>
  z.preprocess((value) => (typeof value === 'string' ? { [key]: value } : value), schema);
const count = (object: object): number => Object.values(object).filter((value) => value !== undefined).length;
const isAddress = (url: string): boolean => /^https?:$/.test(URL.parse(url, 'https://target.invalid')?.protocol ?? '');
const filled = text.min(1, 'must not be empty');
const key = text.refine(keysOf, `must be ${chordChoices}`);
const new_page = z
  .boolean()
  .optional()
  .describe('`true` if a script loads a page after this step, and `false` if no page need follow.');

const optional = z
  .boolean()
  .optional()
  .describe('Skips a step with a selector if its element has not appeared after `probes.step_timeout`.');
/** Its refusal quotes nothing, since the secret itself may stand in the name's place. */
export const secretVariable = z
  .string('must be the name of an environment variable')
  .regex(/^[A-Za-z_]\w*$/, 'must be the name of an environment variable');

const stepSchema = z
  .strictObject({
    goto: text
      .refine(isAddress, 'must be a path, or an http:// or https:// URL')
      .optional()
      .describe('Loads a URL, which may be relative to the target.'),
    click: orJust('selector', z.strictObject({ selector, new_page, optional }))
      .optional()
      .describe(
        'Clicks an element. On a link or a submit button, a page or a download must follow, unless a script takes the click over. A bare value is the selector.',
      ),
    type: z
      .strictObject(
        {
          selector,
          text: text.optional().describe('The text. Write a date as `2027-03-15`.'),
          env: secretVariable.optional().describe('The environment variable that holds a secret.'),
          totp: secretVariable
            .optional()
            .describe(
              'The variable that holds the key for one-time codes: Base32 for six digits, 30 s and SHA-1, or else the whole `otpauth://totp/` URL.',
            ),
          optional,
        },
        {
          error: ({ code }) =>
            code === 'invalid_type' ? 'must be a set of keys, such as { selector, text }' : undefined,
        },
      )
      .refine(({ text, env, totp }) => count({ text, env, totp }) === 1, 'needs one of text, env and totp')
      .optional()
      .describe('Replaces what a field holds with one of `text`, `env` and `totp`.'),
    select: z
      .strictObject({ selector, value: text.describe("The option's value, or else its label."), new_page, optional })
      .optional()
      .describe('Chooses an option.'),
    press: orJust(
      'key',
      z.strictObject({
        key: key.describe('A key or a combination, such as `Enter` or `Control+a`.'),
        selector: selector.optional(),
        new_page,
        optional,
      }),
    )
      .optional()
      .describe('Presses a key. After Enter in a form, a page must follow. A bare value is the key.'),
    expect: orJust(
      'selector',
      z
        .strictObject({
          selector: selector.optional(),
          text: filled.optional().describe('Text in the element, or on the page.'),
          url: filled
            .optional()
            .describe('A part of the address. One that starts with `/` is not sought in the host or the query.'),
          absent: selector.optional().describe('A selector that must have no visible match.'),
          optional,
        })
        .refine(({ optional, ...checks }) => count(checks) > 0, 'needs a selector, text, url or absent'),
    )
      .optional()
      .describe(
        'Waits until all that you give holds. A bare value is the selector of an element that must be visible.',
      ),
    close: z
      .literal('tab', 'must be the word tab')
      .optional()
      .describe('`close: tab` closes the new tab or pop-up that the journey is in, and returns to the tab before it.'),
    optional,
  })
  .refine(({ optional, ...verbs }) => count(verbs) === 1, {
    error: 'a step is one of goto, click, type, select, press, expect and close',
    when: ({ issues }) => issues.length === 0,
  })
  .refine(
    ({ optional, click, type, select, press, expect }) => {
      const details = click ?? type ?? select ?? press ?? expect;
      return !(optional ?? details?.optional) || details?.selector !== undefined;
    },
    { error: 'only a step with a selector can be optional', when: ({ issues }) => issues.length === 0 },
  );

export const journeySchema = z.strictObject({
  name: name.optional().describe("The journey's name in rows and metrics. (default: the file's name)"),
  headers: requestHeaders.optional().describe('Request headers, added to `probes.headers`.'),
  retries: retries.optional().describe('Overrides `probes.retries`.'),
  steps: z
    .array(stepSchema)
    .refine((steps) => steps[0]?.goto !== undefined, 'must start with a goto')
    .describe('The steps, each with one verb. The first is a `goto`.'),
  finally: z
    .array(stepSchema)
    .optional()
    .describe(
      "Steps that run at the end, also after a failure or the visit's timeout, with a minute of their own. They do not run if the browser crashes or the agent is stopped. A failure among them fails a visit that had passed, and the list goes on at its next `goto`.",
    ),
});

export type Step = z.output<typeof stepSchema>;

export function typedOf({ text, env, totp }: { text?: string; env?: string; totp?: string }): Typed {
  return env !== undefined ? { env } : totp !== undefined ? { totp } : text!;
}

/** The keys whose values may well hold a `#` after a space. */
const freeText = new Set(['click', 'expect', 'selector', 'absent', 'text', 'value']);

/**
 * YAML takes an unquoted `#` for the start of a comment, so `selector: #total` has no value, and `text: Order #12` is
 * cut short. Either would leave a weaker check, which passes on the wrong page.
 */
function refuseLostValues(file: string, source: string): void {
  const { document, text, at } = readYamlDocument(file, source, limits.settings, { mayQuote: false });
  visit(document, {
    Scalar(place, { type, value, range }, path) {
      const pairs = path.flatMap((node) => ('key' in node ? [String(node.key)] : []));
      if (place !== 'value' || type !== 'PLAIN' || pairs.length < 2) return;
      const key = pairs.at(-1)!;
      const rest = /^[ \t]*(#\S.*)/.exec(text.slice(range![1]))?.[1];
      if (value !== null && !(rest && freeText.has(key))) return;
      const mayBeSecret = pairs.includes('headers') || (pairs.includes('type') && key !== 'selector');
      const cause = rest
        ? `YAML reads ${mayBeSecret ? 'what follows #' : rest.split(/\s/)[0]!.slice(0, 40)} as a comment. Put a value that holds or starts with # in quotes`
        : 'has no value';
      throw new InputError(printable(`${at(range![0])}: ${key}: ${cause}`));
    },
  });
}

export function readYamlJourney(file: string): z.output<typeof journeySchema> {
  const source = readYamlText(file, 'the journey');
  refuseLostValues(file, source);
  return parseYaml(file, source, journeySchema);
}
