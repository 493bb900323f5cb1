// A published finding beside today's measurement.
import type { Figure } from '../estimate.ts';
import type { BenchResult } from '../present/output.ts';
import type { Section } from '../present/section.ts';

/** About the direction of a finding, not its size. `unclear`: the interval allows both. */
export type Status = 'holds' | 'does_not_hold' | 'unclear' | 'not_repeated';

export interface Finding {
  readonly experiment: string;
  readonly finding: string;
  readonly published: string;
  readonly measured: string | null;
  readonly status: Status;
}

export interface Substitute {
  readonly not_repeated: string;
  readonly substitute: string;
}

/** Whether the whole interval lies in the range. */
export function judge(figure: Figure | undefined, range: { above?: number; below?: number }): Status {
  const { above = -Infinity, below = Infinity } = range;
  if (!figure) return 'not_repeated';
  if (figure.low === null || figure.high === null) return 'unclear';
  if (figure.low > above && figure.high < below) return 'holds';
  return figure.high <= above || figure.low >= below ? 'does_not_hold' : 'unclear';
}

/** The status of a finding that holds only if all of its parts do. */
export function all(...parts: Status[]): Status {
  return (['does_not_hold', 'not_repeated', 'unclear'] as const).find((status) => parts.includes(status)) ?? 'holds';
}

/** A template tag that gives null if any part was not measured. */
export function ifMeasured(
  strings: TemplateStringsArray,
  ...parts: (string | number | null | undefined)[]
): string | null {
  return parts.some((part) => part === null || part === undefined) ? null : String.raw({ raw: strings }, ...parts);
}

export interface Study {
  readonly name: string;
  readonly title: string;
  readonly findings: readonly Finding[];
  readonly substitutes: readonly Substitute[];
  /** The experiments' own rows, and their tables. */
  readonly data: object;
  readonly details: readonly Section[];
}

export function resultOf({ name, title, findings, substitutes, data, details }: Study): BenchResult {
  const summary: Section = {
    title: 'Findings',
    header: ['Experiment', 'Finding', 'Published', 'Measured', 'Today'],
    rows: findings.map((it) => [it.experiment, it.finding, it.published, it.measured, it.status.replaceAll('_', ' ')]),
    notes: [
      'A finding holds if its direction does over the whole interval, whatever its size.',
      'Latency curves, the slow client and slow networks may have fewer rounds than the rest; the JSON has them all.',
    ],
  };
  const replaced: Section = {
    title: 'Not repeated',
    header: ['The study used', 'In its place'],
    rows: substitutes.map((it) => [it.not_repeated, it.substitute]),
  };
  return { title, data: { study: name, findings, substitutes, ...data }, sections: [...details, replaced, summary] };
}
