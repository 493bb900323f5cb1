import { printable } from '../model/text.ts';

export type Cell = string | number | boolean | null | undefined;

const unknown = '–';
const looksNumeric = /^[+−-]?[\d,.]+( ?[%×a-zµ/]{0,4})?$/i;

/** Aligned columns for a terminal, numbers to the right. Cells may hold text from clients. */
export function formatTable(header: readonly string[], rows: readonly (readonly Cell[])[]): string {
  const cells = rows.map((row) => row.map((cell) => printable(String(cell ?? unknown))));
  const columns = header.map((title, index) => {
    const values = cells.map((row) => row[index] ?? '');
    return {
      width: values.reduce((width, value) => Math.max(width, value.length), title.length),
      numeric: values.every((value) => value === '' || value === unknown || looksNumeric.test(value)),
    };
  });
  const line = (row: readonly string[]): string =>
    columns
      .map(({ width, numeric }, index) => (row[index] ?? '')[numeric ? 'padStart' : 'padEnd'](width))
      .join('  ')
      .trimEnd();
  return [header, ...cells].map(line).join('\n');
}
