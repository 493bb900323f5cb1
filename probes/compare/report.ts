import { printable } from '../../model/text.ts';
import { formatBrowserCells } from '../../queries/browsers/format.ts';
import { cellLabel, type ComparedCell, type Goal } from './cell.ts';

/** The table, then why visits failed, and which cells fell short of the precision. */
export function formatComparison(cells: readonly ComparedCell[], { precisionMs }: Pick<Goal, 'precisionMs'>): string {
  const failures = cells.flatMap((cell) =>
    cell.errors.map(({ arm, error, visits }) => `FAILED ${visits}× ${cellLabel(cell)}, ${arm}: ${error}`),
  );
  const late = new Set(cells.filter(({ stopped_by }) => stopped_by === 'max_time').map(cellLabel));
  const lateness = late.size > 0 ? [`Time ran out before ±${precisionMs} ms for ${[...late].join(', ')}.`] : [];
  return [formatBrowserCells(cells), ...[...new Set(failures), ...lateness].map(printable)].join('\n');
}

/** 1 if a visit failed or a cell broke off, else 3 while a cell has no interval for TLS time. */
export function exitCodeOf(cells: readonly ComparedCell[]): 0 | 1 | 3 {
  if (cells.some(({ errors, stopped_by }) => errors.length > 0 || stopped_by === 'failures')) return 1;
  return cells.length > 0 && cells.every(({ tls }) => tls.kind === 'measured') ? 0 : 3;
}
