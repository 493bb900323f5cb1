import { printable } from '../../model/text.ts';
import { formatTable } from '../../infra/table.ts';
import type { Effort, Machine } from '../lab.ts';
import type { Section } from './section.ts';

/** What an experiment hands to the command line. */
export interface BenchResult {
  readonly title: string;
  /** The fields that the experiment adds to the JSON output. */
  readonly data: object;
  readonly sections: readonly Section[];
}

export interface RunInfo {
  readonly time: Date;
  readonly machine: Machine;
  readonly effort: Effort;
  readonly warnings: readonly string[];
}

export function describeRun({ time, machine, effort }: RunInfo): string {
  const rounds =
    effort.rounds === 1
      ? '1 round, so no intervals'
      : `${effort.rounds} interleaved rounds; ± is a 95% interval over them`;
  return `${machine.cpu}, ${machine.cores} cores, Linux ${machine.kernel}, ${time.toISOString().slice(0, 10)}. ${rounds}.`;
}

export function toText({ title, sections }: BenchResult, info: RunInfo): string {
  const tables = sections.map((it) =>
    [printable(it.title), formatTable(it.header, it.rows), ...(it.notes ?? [])].join('\n'),
  );
  const warnings = info.warnings.map((warning) => `Warning: ${printable(warning)}`).join('\n');
  return [`${title}\n${describeRun(info)}`, ...tables, warnings].filter(Boolean).join('\n\n');
}

export function toJson({ data }: BenchResult, { time, machine, effort, warnings }: RunInfo): object {
  return { time, machine, rounds: effort.rounds, run_ms: effort.runMs, quick: effort.quick, ...data, warnings };
}
