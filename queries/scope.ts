// Which rows a question is about. The command line, the dashboard's URL and the report share it.
import { InputError } from '../model/errors.ts';
import { endOfTime, startOfTime, parseTime, timeForms } from '../model/time.ts';

export const sources = ['visitor', 'probe'] as const;
export const handshakeKinds = ['full', 'resumed', 'all'] as const;
export const segmentColumns = ['client_family', 'network', 'country'] as const;

export interface Scope {
  /** Left out, the range is open at that end. */
  readonly from?: Date;
  readonly to?: Date;
  readonly experiment: string;
  /** The arm that is compared with control. */
  readonly arm: string;
  readonly source: (typeof sources)[number];
  readonly handshakes: (typeof handshakeKinds)[number];
  /** `unknown` selects the rows where the column is NULL. */
  readonly client_family?: string;
  readonly network?: string;
  readonly country?: string;
  /** Of a probe. */
  readonly region?: string;
  readonly stepMs: number;
}

export const hourMs = 3_600_000;
export const dayMs = 24 * hourMs;

export function sqlTime(time: Date | number): string {
  return new Date(Math.max(+time, +startOfTime)).toISOString().replace('T', ' ').replace('Z', '');
}

/** Values for every placeholder that a named query may have. */
export function parametersOf(scope: Scope): Record<string, string | number> {
  return {
    from: sqlTime(scope.from ?? 0),
    to: sqlTime(scope.to ?? endOfTime),
    experiment: scope.experiment,
    arm: scope.arm,
    source: scope.source,
    handshakes: scope.handshakes,
    client_family: scope.client_family ?? '',
    network: scope.network ?? '',
    country: scope.country ?? '',
    region: scope.region ?? '',
    step_s: Math.round(scope.stepMs / 1000),
  };
}

export function parseRange(from: string | undefined, to: string | undefined, now: number): Pick<Scope, 'from' | 'to'> {
  const read = (name: string, text: string | undefined): Date | undefined => {
    const time = text ? parseTime(text, now) : undefined;
    if (time || !text) return time;
    throw new InputError(`${name} must be ${timeForms}; found ${text}`);
  };
  const range = { from: read('from', from), to: read('to', to) };
  if (range.from && range.to && range.from >= range.to) throw new InputError('from must be earlier than to');
  return range;
}

const stepsMs = [1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 10_800, 21_600, 86_400, 604_800].map((s) => s * 1000);

/** A round step that cuts the span into at most `periods`. */
export function stepFor(spanMs: number, periods: number): number {
  return stepsMs.find((stepMs) => spanMs / stepMs <= periods) ?? stepsMs.at(-1)!;
}
