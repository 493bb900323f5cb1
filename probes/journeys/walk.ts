import { pathToFileURL } from 'node:url';
import { messageOf } from '../../model/errors.ts';
import type { Journey, Step, Visit } from './journey.ts';

/** Told what the journey is doing, for the message if that fails or never ends. */
export type Announce = (doing: string) => void;
export type Walk = (visit: Visit, announce: Announce) => Promise<unknown>;

function perform({ goto, click, type, expect }: Step, visit: Visit): Promise<void> {
  if (click) return visit.click(click.selector, { newPage: click.new_page });
  if (type) return visit.type(type.selector, type.text ?? visit.secret(type.env!));
  return expect ? visit.expect(expect) : visit.goto(goto!);
}

/** Gives the journey as a function. A module's code runs here, so call this where it can be killed. */
export async function walkOf(journey: Journey): Promise<Walk> {
  if ('steps' in journey) {
    return async (visit, announce) => {
      for (const [index, step] of journey.steps.entries()) {
        const [verb] = Object.entries(step).find(([, value]) => value !== undefined)!;
        announce(`step ${index + 1} (${verb})`);
        await perform(step, visit);
      }
    };
  }
  const module = (await import(pathToFileURL(journey.module).href).catch((error: unknown) => {
    throw new Error(`cannot load the journey ${journey.module}: ${messageOf(error)}`);
  })) as { default?: (visit: Visit) => Promise<unknown> };
  const walk = module.default;
  if (typeof walk !== 'function') throw new Error(`the journey ${journey.module} must export a function by default`);
  return async (visit) => walk(visit);
}
