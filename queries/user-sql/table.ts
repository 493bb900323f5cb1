import { printable } from '../../model/text.ts';
import { type Chunks, lineBatches } from './lines.ts';

/** Every value as ClickHouse spells it, so that 64-bit integers keep their digits. */
export const tableFormat = 'JSONCompactStringsEachRowWithNamesAndTypes';

/** Columns are as wide as these first rows need. A wider value further down pushes its line out, and is never cut. */
const rowsToMeasure = 1000;
const numericType = /^((Nullable|LowCardinality)\()*(U?Int|Float|Decimal)/;
const nullCell = 'ᴺᵁᴸᴸ';

/** A result in `tableFormat` as aligned text, in constant memory. */
export async function* asTable(chunks: Chunks): AsyncGenerator<string> {
  let held: string[][] = [];
  let render: ((row: string[]) => string) | undefined;
  function release(): string {
    const [names = [], types = [], ...rows] = held;
    const widths = names.map((name, index) => Math.max(name.length, ...rows.map((row) => row[index]?.length ?? 0)));
    const pads = types.map((type) => (numericType.test(type) ? 'padStart' : 'padEnd'));
    const line = (row: string[]): string => {
      const cells = row.map((cell, index) => cell[pads[index] ?? 'padEnd'](widths[index] ?? 0));
      return `${cells.join('  ').trimEnd()}\n`;
    };
    render = line;
    held = [];
    return [names, widths.map((width) => '─'.repeat(width)), ...rows].map(line).join('');
  }

  for await (const lines of lineBatches(chunks)) {
    const rows = lines.filter((line) => line !== '').map(cellsOf);
    if (render) yield rows.map(render).join('');
    else if ((held = held.concat(rows)).length > rowsToMeasure) yield release();
  }
  if (held.length > 0) yield release();
}

function cellsOf(line: string): string[] {
  return (JSON.parse(line) as (string | null)[]).map((cell) =>
    cell === null || cell === nullCell ? 'NULL' : printable(cell),
  );
}
