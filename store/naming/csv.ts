// Tables as spreadsheets save them.
import { Readable } from 'node:stream';
import { CsvError, parse } from 'csv-parse';
import Papa from 'papaparse';
import { InputError } from '../../model/errors.ts';
import { decodeLossily, readUserFile } from '../../model/text.ts';

export interface CsvRow {
  readonly cells: string[];
  readonly line: number;
}

const chunkLength = 1 << 16;

/** The rows that hold something. A cell may be in another encoding: see `isMisencoded`. */
export async function* csvRows(file: string, what: string): AsyncGenerator<CsvRow> {
  const saved = decodeLossily(readUserFile(file, what));
  if (saved.startsWith('PK\x03\x04') || saved.slice(0, 1000).includes('\0')) {
    throw new InputError(`${file} is not a text file in UTF-8`, 'Unpack it, or save it as CSV in UTF-8.');
  }
  // Comments are blanked before parsing, since one may hold an odd quote.
  const text = saved.replace(/^[ \t]*#.*$/gm, '').replaceAll('\x1a', '');
  const sample = text
    .slice(0, chunkLength)
    .split('\n')
    .filter((line) => /[\t;|,]/.test(line));
  // csv-parse's own `delimiter_auto` throws on any text beyond ASCII, and Papa's streams drop their errors.
  const { delimiter } = Papa.parse(sample.join('\n'), { delimitersToGuess: ['\t', ';', '|', ','] }).meta;
  const parser = parse({ delimiter, relax_column_count: true, relax_quotes: true, trim: true, record_delimiter: '\n' });
  let line = 1;
  try {
    for await (const record of Readable.from(chunksOf(text)).pipe(parser) as AsyncIterable<string[]>) {
      const row = { cells: record.map((cell) => cell.trim()), line };
      line += record.reduce((lines, cell) => lines + (cell.includes('\n') ? cell.split('\n').length - 1 : 0), 1);
      if (row.cells.some(Boolean)) yield row;
    }
  } catch (error) {
    throw error instanceof CsvError ? new InputError(`${file}: it is not valid CSV. ${error.message}`) : error;
  }
}

/** In chunks, so that the parser does not hold a million lines at once. */
function* chunksOf(text: string): Generator<Buffer> {
  const bytes = Buffer.from(text);
  for (let start = 0; start < bytes.length; start += chunkLength) {
    yield bytes.subarray(start, start + chunkLength);
  }
}
