import { pathToFileURL } from 'node:url';
import { publicAddress } from '../../model/credentials.ts';
import { messageOf } from '../../model/errors.ts';
import type { Journey } from './journey.ts';
import { walkOfRecording } from './replay.ts';
import { type Actions, type RunStep, runFinally, type Visit, type Walk, type WalkPart } from './visit.ts';
import { type Step, typedOf } from './yaml.ts';

/**
 * The API that modules get: the actions, each recorded as a step. One that runs inside another, as in `navigate`, is
 * part of that step.
 */
function visitOf(actions: Actions, step: RunStep): Visit {
  const { tabs, target, secrets } = actions;
  const shown = (url: string): string => publicAddress(secrets.redact(url));
  return {
    page: tabs.first,
    tab: () => tabs.current,
    target,
    secret: (variable) => secrets.reveal(variable),
    totp: (variable) => secrets.code(variable),
    goto: (url) => step('goto', shown(String(url)), () => actions.goto(url)),
    click: (selector, options) => step('click', selector, () => actions.click(selector, options)),
    type: (selector, text, options) => step('type', selector, () => actions.type(selector, text, options)),
    select: (selector, value, options) => step('select', selector, () => actions.select(selector, value, options)),
    // A single character may belong to a password.
    press: (key, options) => step('press', key.length > 1 ? key : '', () => actions.press(key, options)),
    expect(given, options) {
      const { optional = options?.optional, ...what } = typeof given === 'string' ? { selector: given } : given;
      const subject =
        what.selector ?? what.text ?? (what.absent === undefined ? shown(what.url ?? '') : `no ${what.absent}`);
      return step('expect', subject, () => actions.expect(what, { optional }));
    },
    close: () => step('close', 'tab', () => actions.closeTab()),
    navigate: (action) => step('navigate', '', () => actions.navigate(action)),
  };
}

function perform(step: Step, visit: Visit): Promise<boolean> {
  const { goto, click, type, select, press, expect, close } = step;
  const optional = step.optional ?? (click ?? type ?? select ?? press ?? expect)?.optional;
  if (click) return visit.click(click.selector, { newPage: click.new_page, optional });
  if (type) return visit.type(type.selector, typedOf(type), { optional });
  if (select) return visit.select(select.selector, select.value, { newPage: select.new_page, optional });
  if (press) return visit.press(press.key, { selector: press.selector, newPage: press.new_page, optional });
  if (close) return visit.close();
  return expect ? visit.expect(expect, { optional }) : visit.goto(goto!);
}

function walkOfSteps(steps: readonly Step[], last: readonly Step[] = []): Walk {
  const finish: WalkPart = (actions, run) =>
    runFinally(
      last,
      ({ goto }) => goto !== undefined,
      (step, isSkipped) =>
        perform(step, visitOf(actions, isSkipped ? (verb, subject) => run(verb, subject, async () => false) : run)),
    );
  return {
    async steps(actions, run) {
      for (const step of steps) await perform(step, visitOf(actions, run));
    },
    finally: last.length > 0 ? finish : undefined,
  };
}

/** Gives the journey as functions. A module's code runs here, so call this where it can be killed. */
export async function walkOf(journey: Journey): Promise<Walk> {
  if ('recording' in journey) return walkOfRecording(journey.recording);
  if ('steps' in journey) return walkOfSteps(journey.steps, journey.finally);
  const file = journey.module;
  const module = (await import(pathToFileURL(file).href).catch((error: unknown) => {
    throw new Error(`cannot load the journey ${file}: ${messageOf(error)}`);
  })) as Record<string, unknown>;
  function exported(name: string, how: string): WalkPart {
    const walk = module[name];
    if (typeof walk !== 'function') throw new Error(`the journey ${file} must export a function ${how}`);
    return async (actions, run) => walk(visitOf(actions, run));
  }
  const steps = exported('default', 'by default');
  return { steps, finally: 'finally' in module ? exported('finally', 'as finally') : undefined, isModule: true };
}
