import type { Config } from '../model/config/index.ts';
import { InputError } from '../model/errors.ts';
import { defaultArm } from '../model/split.ts';
import { dayMs, handshakeKinds, parseRange, type Scope, sources } from './scope.ts';

export const filterNames = [
  'from',
  'to',
  'experiment',
  'arm',
  'source',
  'handshakes',
  'client_family',
  'network',
  'country',
  'region',
] as const;

/** As typed on the command line or in a URL. */
export type Filters = Partial<Record<(typeof filterNames)[number], string>>;

function oneOf<T extends string>(name: string, allowed: readonly T[], text: string | undefined): T {
  if (!text) return allowed[0]!;
  if (allowed.includes(text as T)) return text as T;
  throw new InputError(`${name} must be ${allowed.join(' or ')}; found ${text}`);
}

export function scopeOf(config: Config, filters: Filters, now = Date.now()): Scope {
  if (filters.arm === 'control') throw new InputError('arm names the arm to compare with control');
  return {
    ...parseRange(filters.from, filters.to, now),
    experiment: filters.experiment || config.experiment.name,
    arm: filters.arm || defaultArm(config),
    source: oneOf('source', sources, filters.source),
    handshakes: oneOf('handshakes', handshakeKinds, filters.handshakes),
    client_family: filters.client_family || undefined,
    network: filters.network || undefined,
    country: filters.country || undefined,
    region: filters.region || undefined,
    stepMs: dayMs,
  };
}
