// Journeys as YAML: the steps that a file can have.
import { visit } from 'yaml';
import { z } from 'zod';
import { name, variableName } from '../../model/config/fields.ts';
import { requestHeaders, retries } from '../../model/config/probes.ts';
import { InputError } from '../../model/errors.ts';
import { limits, printable, readUserText } from '../../model/text.ts';
import { readYamlDocument } from '../../model/yaml-document.ts';
import { parseYaml } from '../../model/yaml.ts';

// YAML reads 01234 as the number 1234, so a number is never taken for text.
const text = z.string({ error: ({ input }) => (input === undefined ? undefined : 'must be text: put it in quotes') });
const selector = text.min(1, 'must be a selector');
/** Lets one value stand for a set of keys with only `key`. */
const orJust = <Schema extends z.ZodType>(key: string, schema: Schema): z.ZodType<z.output<Schema>> =>
  z.preprocess((value) => (typeof value === 'string' ? { [key]: value } : value), schema);
const count = (object: object): number => Object.values(object).filter((value) => value !== undefined).length;
const isAddress = (url: string): boolean => /^https?:$/.test(URL.parse(url, 'https://target.invalid')?.protocol ?? '');
const filled = text.min(1, 'must not be empty');
const new_page = z.boolean().optional();

const stepSchema = z
  .strictObject({
    goto: text.refine(isAddress, 'must be a path, or an http:// or https:// URL').optional(),
    click: orJust('selector', z.strictObject({ selector, new_page })).optional(),
    type: z
      .strictObject({ selector, text: text.optional(), env: variableName.optional() })
      .refine(({ text, env }) => count({ text, env }) === 1, 'needs either text or env')
      .optional(),
    select: z.strictObject({ selector, value: text, new_page }).optional(),
    press: orJust('key', z.strictObject({ key: filled, selector: selector.optional(), new_page })).optional(),
    expect: orJust(
      'selector',
      z
        .strictObject({ selector: selector.optional(), text: filled.optional(), url: filled.optional() })
        .refine((expectation) => count(expectation) > 0, 'needs a selector, text or url'),
    ).optional(),
  })
  .refine((step) => count(step) === 1, {
    error: 'a step is one of goto, click, type, select, press and expect',
    when: ({ issues }) => issues.length === 0,
  });

const journeySchema = z.strictObject({
  name: name.optional(),
  headers: requestHeaders.optional(),
  retries: retries.optional(),
  steps: z.array(stepSchema).refine((steps) => steps[0]?.goto !== undefined, 'must start with a goto'),
});

export type Step = z.output<typeof stepSchema>;

/** The keys whose values may well hold a `#` after a space. */
const freeText = new Set(['click', 'expect', 'selector', 'text', 'value']);

/**
 * YAML takes an unquoted `#` for the start of a comment, so `selector: #total` has no value, and `text: Order #12` is
 * cut short. Either would leave a weaker check, which passes on the wrong page.
 */
function refuseLostValues(file: string, source: string): void {
  const { document, text, at } = readYamlDocument(file, source);
  visit(document, {
    Scalar(place, { type, value, range }, path) {
      const pairs = path.flatMap((node) => ('key' in node ? [String(node.key)] : []));
      if (place !== 'value' || type !== 'PLAIN' || pairs.length < 2) return;
      const key = pairs.at(-1)!;
      const rest = /^[ \t]*(#\S.*)/.exec(text.slice(range![1]))?.[1];
      if (value !== null && !(rest && freeText.has(key))) return;
      const cause = rest
        ? `YAML reads ${rest.slice(0, 40)} as a comment. Put a value that holds or starts with # in quotes`
        : 'has no value';
      throw new InputError(printable(`${at(range![0])}: ${key}: ${cause}`));
    },
  });
}

export function readYamlJourney(file: string): z.output<typeof journeySchema> {
  const source = readUserText(file, 'the journey', limits.settings);
  refuseLostValues(file, source);
  return parseYaml(file, source, journeySchema);
}
