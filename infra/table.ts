import { printable } from '../model/text.ts';

export type Cell = string | number | boolean | null | undefined;

const unknown = '–';
const looksNumeric = /^[+−-]?[\d,.]+( ?[%×a-zµ/]{0,4})?$/i;

export interface TableColumn {
  readonly width: number;
  readonly numeric: boolean;
}

/** The width that a column's title and values need. */
export function columnWidth(title: string, values: readonly string[]): number {
  return values.reduce((width, value) => Math.max(width, value.length), title.length);
}

/** One line of a table, numbers to the right. A value wider than its column pushes the line out, and is never cut. */
export function tableLine(columns: readonly TableColumn[], row: readonly string[]): string {
  return columns
    .map(({ width, numeric }, index) => (row[index] ?? '')[numeric ? 'padStart' : 'padEnd'](width))
    .join('  ')
    .trimEnd();
}

/** Aligned columns for a terminal, numbers to the right. Cells may hold text from clients. */
export function formatTable(header: readonly string[], rows: readonly (readonly Cell[])[]): string {
  const cells = rows.map((row) => row.map((cell) => printable(String(cell ?? unknown))));
  const columns = header.map((title, index) => {
    const values = cells.map((row) => row[index] ?? '');
    return {
      width: columnWidth(title, values),
      numeric: values.every((value) => value === '' || value === unknown || looksNumeric.test(value)),
    };
  });
  return [header, ...cells].map((row) => tableLine(columns, row)).join('\n');
}
