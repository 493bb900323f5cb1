// Journeys as the Recorder of Chrome's DevTools exports them.
import { parse, PuppeteerRunnerExtension, type Step, StepType, type UserFlow } from '@puppeteer/replay';
import { InputError, messageOf } from '../../model/errors.ts';
import { limits, printable, readUserText } from '../../model/text.ts';
import type { Visit, Walk } from './visit.ts';

/** DevTools' throttling would pass for the real network, and a recording may start on the browser's own page. */
function isReplayed(step: Step): boolean {
  if (step.type === StepType.Navigate) return /^https?:/.test(URL.parse(step.url)?.protocol ?? '');
  return step.type !== StepType.EmulateNetworkConditions && step.type !== StepType.Close;
}

export function readRecording(file: string): UserFlow {
  const text = readUserText(file, 'the journey', limits.settings);
  let flow: UserFlow;
  try {
    flow = parse(JSON.parse(text));
  } catch (error) {
    throw new InputError(
      printable(`${file} is not a recording from Chrome's DevTools: ${messageOf(error).slice(0, 200)}`),
      'In the Recorder panel, choose Export, then JSON.',
    );
  }
  const custom = flow.steps.findIndex(({ type }) => type === StepType.CustomStep);
  if (custom >= 0)
    throw new InputError(`${file}: step ${custom + 1} is a customStep, which only its own extension can run`);
  const steps = flow.steps.filter(isReplayed);
  if (!steps.some(({ type }) => type === StepType.Navigate)) throw new InputError(`${file} navigates to no web page`);
  return { ...flow, steps };
}

/** Of a key only its name, such as Enter: a single character may belong to a password. */
function subjectOf(step: Step): string {
  if (step.type === StepType.Navigate) return step.url;
  if ('key' in step) return step.key.length > 1 ? step.key : '';
  return 'selectors' in step && step.selectors ? [step.selectors[0] ?? ''].flat().join(' ') : '';
}

/** The address on the target, if it was recorded on the recording's own site. */
function onTarget(url: string, recorded: string, { target }: Visit): string {
  const { origin, href } = new URL(url);
  return origin === recorded ? new URL(target).origin + href.slice(href.indexOf('/', 'https://'.length)) : url;
}

/** The library finds elements and acts on them. Pages are loaded our way, each on a new connection. */
export function walkOfRecording(flow: UserFlow): Walk {
  const recorded = new URL(flow.steps.find((step) => step.type === StepType.Navigate)!.url).origin;
  return async (visit, runStep) => {
    const { page } = visit;
    const player = new PuppeteerRunnerExtension(page.browser(), page, { timeout: page.getDefaultTimeout() });
    const play = (step: Step): Promise<void> =>
      player.runStep(step, flow).catch((error: unknown) => {
        if (!('selectors' in step) || !/timed out/i.test(messageOf(error))) throw error;
        throw new Error(`nothing usable matched ${subjectOf(step)} in time`, { cause: error });
      });
    for (const step of flow.steps) {
      const isOnTab = (step.target ?? 'main') === 'main' && !('frame' in step && step.frame?.length);
      await runStep(step.type, subjectOf(step), () => {
        if (isOnTab && step.type === StepType.Navigate) return visit.goto(onTarget(step.url, recorded, visit));
        if (!isOnTab || !step.assertedEvents?.length) return play(step);
        return visit.navigate(() => play({ ...step, assertedEvents: undefined }), { orRoute: true });
      });
    }
  };
}
