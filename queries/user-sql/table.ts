import { columnWidth, tableLine } from '../../infra/table.ts';
import { printable } from '../../model/text.ts';
import { type Chunks, lineBatches } from './lines.ts';

/** Every value as ClickHouse spells it, so that 64-bit integers keep their digits. */
export const tableFormat = 'JSONCompactStringsEachRowWithNamesAndTypes';

/** Columns are as wide as these first rows need. */
const rowsToMeasure = 1000;
const numericType = /^((Nullable|LowCardinality)\()*(U?Int|Float|Decimal)/;
const nullCell = 'ᴺᵁᴸᴸ';

/** A result in `tableFormat` as aligned text, in constant memory. */
export async function* asTable(chunks: Chunks): AsyncGenerator<string> {
  let held: string[][] = [];
  let render: ((row: string[]) => string) | undefined;
  function release(): string {
    const [names = [], types = [], ...rows] = held;
    const columns = names.map((name, index) => ({
      width: columnWidth(
        name,
        rows.map((row) => row[index] ?? ''),
      ),
      numeric: numericType.test(types[index] ?? ''),
    }));
    const line = (row: string[]): string => `${tableLine(columns, row)}\n`;
    render = line;
    held = [];
    return [names, columns.map(({ width }) => '─'.repeat(width)), ...rows].map(line).join('');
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
