import { basename, extname, join } from 'node:path';
import { builtInJourneys, type RequestHeaders } from '../../model/config/probes.ts';
import { InputError } from '../../model/errors.ts';
import { type Environment, secretFromEnvironment } from '../../model/secret.ts';
import { limits, readUserFile } from '../../model/text.ts';
import { readRecording, type Recording } from './recording.ts';
import { totpFrom } from './secrets.ts';
import { readYamlJourney, type Step } from './yaml.ts';

export type Journey = {
  readonly name: string;
  /** Beside `probes.headers`. */
  readonly headers?: RequestHeaders;
  /** In place of `probes.retries`. */
  readonly retries?: number;
} & (
  | { readonly steps: readonly Step[]; readonly finally?: readonly Step[] }
  | { readonly recording: Recording }
  | { readonly module: string }
);

/** The steps and headers that may name a variable. A module's are not known before it runs. */
function usesOf(journey: Journey): { readonly env?: string; readonly totp?: string }[] {
  if ('module' in journey) return [];
  if ('recording' in journey) return [...journey.recording.steps, ...journey.recording.finally];
  const typed = [...journey.steps, ...(journey.finally ?? [])].map(({ type }) => type);
  return [...typed, ...Object.values(journey.headers ?? {})].filter((value) => typeof value === 'object');
}

/** The variables that the journey takes one-time codes from. Undefined for a module. */
export function totpVariablesOf(journey: Journey): string[] | undefined {
  return 'module' in journey ? undefined : usesOf(journey).flatMap(({ totp }) => totp ?? []);
}

function readJourney(file: string): Journey {
  const name = basename(file, extname(file));
  if (/\.json$/i.test(file)) return { name, recording: readRecording(file) };
  if (!/\.ya?ml$/i.test(file)) {
    readUserFile(file, 'the journey', limits.settings);
    return { name, module: file };
  }
  const journey = readYamlJourney(file);
  return { ...journey, name: journey.name ?? name };
}

/** Reads a built-in journey or a file, and checks that its secrets are set. */
export function loadJourney(nameOrFile: string, env: Environment): Journey {
  if (nameOrFile === 'page') return { name: 'page', steps: [{ goto: '' }] };
  const file = builtInJourneys.includes(nameOrFile) ? join(import.meta.dirname, `${nameOrFile}.yaml`) : nameOrFile;
  const journey = readJourney(file);
  for (const use of usesOf(journey)) {
    if (use.env !== undefined) secretFromEnvironment(env, use.env, file);
    if (use.totp !== undefined) totpFrom(env, use.totp, file);
  }
  return journey;
}

export function loadJourneys(namesOrFiles: readonly string[], env: Environment): Journey[] {
  const journeys = [...new Set(namesOrFiles)].map((nameOrFile) => loadJourney(nameOrFile, env));
  const twice = journeys.find(({ name }, index) => journeys.findIndex((other) => other.name === name) < index);
  if (twice) throw new InputError(`two journeys are named ${twice.name}, so their results could not be told apart`);
  return journeys;
}
