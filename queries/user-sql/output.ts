import { InputError } from '../../model/errors.ts';
import type { Parameters, Store } from '../../model/store.ts';
import { printable } from '../../model/text.ts';
import { blameStatement, failingLoudly } from './errors.ts';
import { type Chunks, lineBatches } from './lines.ts';
import { parseStatement } from './parse.ts';
import { keepAsText } from './spreadsheet.ts';
import { asTable, tableFormat } from './table.ts';

export interface OutputOptions {
  /** A ClickHouse format. Left out: a table, or with `json` an array of objects. */
  readonly format?: string;
  readonly json?: boolean;
  /** CSV exactly as stored. */
  readonly raw?: boolean;
  readonly isTerminal: boolean;
  readonly signal: AbortSignal;
}

const binaryFormat = /^(Parquet|Arrow|ORC|Avro|Native|RowBinary|MsgPack|BSON|Protobuf|CapnProto|Npy|Buffers|PNG)/i;

/** A statement's result as the command line writes it, piece by piece. */
export async function* resultOf(
  store: Store,
  sql: string,
  parameters: Parameters,
  { format: option, json, raw, isTerminal, signal }: OutputOptions,
): AsyncGenerator<string | Uint8Array> {
  const blame = (error: unknown): never => {
    throw blameStatement(error);
  };
  const clause = /\bformat\b(?!\()/i.test(sql)
    ? (await parseStatement(store, sql, parameters).catch(blame)).format
    : undefined;
  if (clause !== undefined && (json || clause.toLowerCase() !== (option ?? clause).toLowerCase())) {
    throw new InputError(
      `the statement says FORMAT ${clause}, but ${json ? '--json' : `--format ${option}`} was given`,
    );
  }
  const format = clause ?? option;
  if (isTerminal && binaryFormat.test(format ?? '')) {
    throw new InputError(`${format} is a binary format`, 'Redirect the output to a file.');
  }
  const settings = { output_format_json_validate_utf8: 1, max_query_size: 16 << 20 };
  const asked = format ?? (json ? 'JSONEachRow' : tableFormat);
  const chunks = failingLoudly(await store.stream(sql, asked, parameters, { signal, settings }).catch(blame));
  if (format === undefined && !json) return yield* asTable(chunks);
  const output = format === undefined ? asArray(chunks) : /^CSV/i.test(format) && !raw ? keepAsText(chunks) : chunks;
  yield* isTerminal ? forTerminal(output) : output;
}

async function* asArray(objects: Chunks): AsyncGenerator<Uint8Array> {
  let before = '[\n';
  for await (const lines of lineBatches(objects)) {
    yield Buffer.from(before + lines.join(',\n'));
    before = ',\n';
  }
  yield Buffer.from(before === '[\n' ? '[]\n' : '\n]\n');
}

/** Spells out control characters, since most formats pass a client's escape sequences through. */
async function* forTerminal(chunks: Chunks): AsyncGenerator<string> {
  for await (const lines of lineBatches(chunks)) {
    yield lines.map((line) => `${line.split('\t').map(printable).join('\t')}\n`).join('');
  }
}
