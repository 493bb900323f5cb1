import { pathToFileURL } from 'node:url';
import { messageOf } from '../../model/errors.ts';
import type { Journey } from './journey.ts';
import { walkOfRecording } from './recording.ts';
import type { RunStep, Visit, Walk } from './visit.ts';
import type { Step } from './yaml.ts';

/** The same actions, each recorded as a step. One that runs inside another, as in `navigate`, belongs to that one. */
function inSteps(visit: Visit, step: RunStep): Visit {
  return {
    ...visit,
    goto: (url) => step('goto', url, () => visit.goto(url)),
    click: (selector, options) => step('click', selector, () => visit.click(selector, options)),
    type: (selector, text) => step('type', selector, () => visit.type(selector, text)),
    select: (selector, value, options) => step('select', selector, () => visit.select(selector, value, options)),
    press: (key, options) => step('press', key, () => visit.press(key, options)),
    expect: (what) =>
      step('expect', typeof what === 'string' ? what : (what.selector ?? what.text ?? what.url ?? ''), () =>
        visit.expect(what),
      ),
    navigate: (action, options) => step('navigate', '', () => visit.navigate(action, options)),
  };
}

function perform({ goto, click, type, select, press, expect }: Step, visit: Visit): Promise<void> {
  if (click) return visit.click(click.selector, { newPage: click.new_page });
  if (type) return visit.type(type.selector, type.text ?? visit.secret(type.env!));
  if (select) return visit.select(select.selector, select.value, { newPage: select.new_page });
  if (press) return visit.press(press.key, { selector: press.selector, newPage: press.new_page });
  return expect ? visit.expect(expect) : visit.goto(goto!);
}

/** Gives the journey as a function. A module's code runs here, so call this where it can be killed. */
export async function walkOf(journey: Journey): Promise<Walk> {
  if ('recording' in journey) return walkOfRecording(journey.recording);
  if ('steps' in journey) {
    return async (visit, runStep) => {
      for (const step of journey.steps) await perform(step, inSteps(visit, runStep));
    };
  }
  const module = (await import(pathToFileURL(journey.module).href).catch((error: unknown) => {
    throw new Error(`cannot load the journey ${journey.module}: ${messageOf(error)}`);
  })) as { default?: (visit: Visit) => Promise<unknown> };
  const walk = module.default;
  if (typeof walk !== 'function') throw new Error(`the journey ${journey.module} must export a function by default`);
  return Object.assign(async (visit: Visit, runStep: RunStep) => walk(inSteps(visit, runStep)), { isModule: true });
}
