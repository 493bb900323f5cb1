// Reads journeys as the Recorder of Chrome's DevTools exports them.
import { parse, parseStep, type Step, StepType } from '@puppeteer/replay';
import { z } from 'zod';
import { InputError, messageOf } from '../../model/errors.ts';
import { limits, printable, readUserText } from '../../model/text.ts';
import { chordChoices, keysOf } from './keys.ts';
import { secretVariable } from './yaml.ts';

/** The keys that a user may add to a recorded step. They mean what they do in YAML. */
const additions = z.object({
  optional: z.boolean('must be true or false').optional(),
  env: secretVariable.optional(),
  totp: secretVariable.optional(),
});

export type ReplayStep = Step & z.output<typeof additions>;

export interface Recording {
  /** The origin of its first web page. */
  readonly origin: string;
  readonly timeoutMs: number | undefined;
  readonly steps: readonly ReplayStep[];
  readonly finally: readonly ReplayStep[];
}

/** Whether the step navigates to a web page. A recording may start on one of the browser's own pages. */
export function loadsWebPage(step: Step): boolean {
  return step.type === StepType.Navigate && /^https?:/.test(URL.parse(step.url)?.protocol ?? '');
}

/** A key that only begins an accented or composed character. The `change` step that follows has the text. */
export function isInert(key: string): boolean {
  return ['Dead', 'Process', 'Unidentified'].includes(key) || ([...key].length === 1 && !keysOf(key));
}

function readStep(given: unknown): ReplayStep {
  if (typeof given !== 'object' || given === null) throw new Error('it is not an object');
  const { data: added, error } = additions.safeParse(given);
  if (error) throw new Error(`${error.issues[0]!.path.join('.')} ${error.issues[0]!.message}`);
  const isSecret = (added.env ?? added.totp) !== undefined;
  const step = parseStep(isSecret ? { ...given, value: '' } : given);
  if (step.type === StepType.CustomStep) throw new Error('it is a customStep, which only its own extension can run');
  if (step.type === StepType.Navigate && !URL.canParse(step.url)) throw new Error('its url is no whole address');
  if (step.assertedEvents?.some(({ url }) => url && !URL.canParse(url)))
    throw new Error('the url that it asserts is no whole address');
  if (isSecret && (step.type !== StepType.Change || (added.env && added.totp)))
    throw new Error('only a change step takes env or totp, and only one of them');
  if (step.type === StepType.KeyDown && !isInert(step.key) && !keysOf(step.key))
    throw new Error(`its key must be ${chordChoices}`);
  const selectors = 'selectors' in step ? step.selectors : undefined;
  if (selectors?.some((selector) => selector.length === 0 || [selector].flat().includes('')))
    throw new Error('it has an empty selector');
  if (added.optional && !selectors) throw new Error('only a step with selectors can be optional');
  return { ...(JSON.parse(JSON.stringify(step)) as Step), ...added };
}

/** Describes a JSON syntax error by its position only. V8's message may quote the file, which holds what was typed. */
function syntaxProblem(error: unknown): string {
  const place = /\(line \d+ column \d+\)/.exec(messageOf(error))?.[0];
  return `it is not valid JSON${place ? ` ${place}` : ''}`;
}

export function readRecording(file: string): Recording {
  const text = readUserText(file, 'the journey', limits.settings);
  let json: { steps?: unknown; finally?: unknown };
  let timeoutMs: number | undefined;
  try {
    json = JSON.parse(text) as typeof json;
    timeoutMs = parse(Array.isArray(json?.steps) ? { ...json, steps: [] } : json).timeout;
  } catch (error) {
    const problem = error instanceof SyntaxError ? syntaxProblem(error) : messageOf(error);
    throw new InputError(
      `${printable(file)} is not a recording from Chrome's DevTools: ${problem}`,
      'In the Recorder panel, choose Export, then JSON.',
    );
  }
  function readList(title: string, list: unknown = []): ReplayStep[] {
    if (!Array.isArray(list)) throw new InputError(`${file}: finally must be a list of steps`);
    return list.map((step, index) => {
      try {
        return readStep(step);
      } catch (error) {
        throw new InputError(printable(`${file}: ${title} ${index + 1}: ${messageOf(error).slice(0, 200)}`));
      }
    });
  }
  const steps = readList('step', json.steps);
  const first = steps.find(loadsWebPage);
  if (first?.type !== StepType.Navigate) throw new InputError(`${file} navigates to no web page`);
  return { origin: new URL(first.url).origin, timeoutMs, steps, finally: readList('finally step', json.finally) };
}
