import { basename, extname, join } from 'node:path';
import type { UserFlow } from '@puppeteer/replay';
import { builtInJourneys, type RequestHeaders } from '../../model/config/probes.ts';
import { InputError } from '../../model/errors.ts';
import { type Environment, secretFromEnvironment } from '../../model/secret.ts';
import { limits, readUserFile } from '../../model/text.ts';
import { readRecording } from './recording.ts';
import { readYamlJourney, type Step } from './yaml.ts';

export type Journey = {
  readonly name: string;
  /** Beside `probes.headers`. */
  readonly headers?: RequestHeaders;
  /** In place of `probes.retries`. */
  readonly retries?: number;
} & ({ readonly steps: readonly Step[] } | { readonly recording: UserFlow } | { readonly module: string });

/** Reads a built-in journey or a file, and checks that its secrets are set. */
export function loadJourney(nameOrFile: string, env: Environment): Journey {
  if (nameOrFile === 'page') return { name: 'page', steps: [{ goto: '' }] };
  const file = builtInJourneys.includes(nameOrFile) ? join(import.meta.dirname, `${nameOrFile}.yaml`) : nameOrFile;
  const name = basename(file, extname(file));
  if (/\.json$/i.test(file)) return { name, recording: readRecording(file) };
  if (!/\.ya?ml$/i.test(file)) {
    readUserFile(file, 'the journey', limits.settings);
    return { name, module: file };
  }
  const journey = readYamlJourney(file);
  const values = [...journey.steps.map(({ type }) => type), ...Object.values(journey.headers ?? {})];
  for (const value of values) if (typeof value === 'object' && value.env) secretFromEnvironment(env, value.env, file);
  return { ...journey, name: journey.name ?? name };
}

export function loadJourneys(namesOrFiles: readonly string[], env: Environment): Journey[] {
  const journeys = [...new Set(namesOrFiles)].map((nameOrFile) => loadJourney(nameOrFile, env));
  const twice = journeys.find(({ name }, index) => journeys.findIndex((other) => other.name === name) < index);
  if (twice) throw new InputError(`two journeys are named ${twice.name}, so their results could not be told apart`);
  return journeys;
}
