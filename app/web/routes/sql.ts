import { buffer } from 'node:stream/consumers';
import { InputError } from '../../../model/errors.ts';
import { blameStatement } from '../../../queries/user-sql/errors.ts';
import { type Catalog, checkStatement, readCatalog } from '../../../queries/user-sql/guard.ts';
import { parseStatement } from '../../../queries/user-sql/parse.ts';
import { keepAsText } from '../../../queries/user-sql/spreadsheet.ts';
import { renameWithClauses } from '../../../queries/user-sql/with-names.ts';
import { StatementError } from '../../../store/client.ts';
import { readQuery } from '../../../queries/named.ts';
import { whileStoreAnswers } from '../../../store/watchdog.ts';
import { HttpError, json, type Reply, type Route, type Web, type WebRequest } from '../route.ts';

/** The formats that are allowed, with their media types. Some others would load a schema or a template from a file. */
const contentTypes: Readonly<Record<string, string>> = {
  JSON: 'application/json',
  JSONCompact: 'application/json',
  JSONCompactStrings: 'application/json',
  JSONEachRow: 'application/x-ndjson',
  CSV: 'text/csv; charset=utf-8',
  CSVWithNames: 'text/csv; charset=utf-8',
  TSV: 'text/tab-separated-values; charset=utf-8',
  TSVWithNames: 'text/tab-separated-values; charset=utf-8',
  TabSeparated: 'text/tab-separated-values; charset=utf-8',
  TabSeparatedWithNames: 'text/tab-separated-values; charset=utf-8',
  Parquet: 'application/vnd.apache.parquet',
};

const largestResultBytes = 64 << 20;
/** How many statements may run at once. The store must still have time to take in records. */
const mostAtOnce = 4;
let running = 0;

const catalogLifeMs = 10_000;
let known: { catalog: Catalog; at: number } | undefined;

/** The catalog, cached: listing the server's functions takes longer than most statements. */
async function catalogOf({ admin, config }: Web): Promise<Catalog> {
  if (!known || performance.now() - known.at > catalogLifeMs) {
    known = { catalog: await readCatalog(admin, config.store.database), at: performance.now() };
  }
  return known.catalog;
}

async function runStatement(request: WebRequest, text: string, web: Web): Promise<Reply> {
  const { reader, config } = web;
  const [parsed, catalog] = await Promise.all([parseStatement(reader, text), catalogOf(web)]);
  const statement = await renameWithClauses(reader, parsed, catalog.privateTables);
  checkStatement(statement, catalog);
  const format = statement.format ?? request.url.searchParams.get('format') ?? 'JSON';
  if (!Object.hasOwn(contentTypes, format)) {
    throw new InputError(`the format must be one of ${Object.keys(contentTypes).join(', ')}`);
  }

  const limits = config.web.sql;
  const tooSlow = new InputError(`the statement ran for more than ${limits.timeout / 1000} s (web.sql.timeout)`);
  const tooLarge = new InputError(
    `the result has more than ${limits.max_rows} rows (web.sql.max_rows) or 64 MiB`,
    'Add a LIMIT, or export it with the sql command.',
  );
  const overLimit: Record<string, InputError> = {
    TIMEOUT_EXCEEDED: tooSlow,
    TOO_SLOW: tooSlow,
    TOO_MANY_ROWS_OR_BYTES: tooLarge,
    MEMORY_LIMIT_EXCEEDED: new InputError(`the statement needs more than ${limits.memory / 1e6} MB (web.sql.memory)`),
  };
  // The engine checks its own time limit only between blocks.
  const deadline = AbortSignal.timeout(limits.timeout + 2000);
  const settings = {
    max_execution_time: limits.timeout / 1000,
    max_memory_usage: limits.memory,
    max_bytes_ratio_before_external_group_by: 0,
    max_bytes_ratio_before_external_sort: 0,
    max_result_rows: limits.max_rows,
    max_result_bytes: largestResultBytes,
    result_overflow_mode: 'throw',
    // A failure then has a status of its own, and never follows half a result.
    wait_end_of_query: 1,
    http_write_exception_in_output_format: 0,
    output_format_json_validate_utf8: 1,
  };
  try {
    const signal = AbortSignal.any([request.signal, deadline]);
    const chunks = await reader.stream(statement.sql, format, {}, { settings, signal });
    const body = await buffer(format.startsWith('CSV') ? keepAsText(chunks) : chunks);
    return { type: contentTypes[format]!, body, headers: { 'x-format': format } };
  } catch (error) {
    throw deadline.aborted ? tooSlow : (error instanceof StatementError && overLimit[error.type]) || error;
  }
}

export const sqlRoutes: Route[] = [
  {
    method: 'POST',
    path: '/api/sql',
    async handle(request: WebRequest, web: Web): Promise<Reply> {
      const text = await request.text();
      if (text.trim() === '') throw new InputError('send the statement as the body');
      if (running >= mostAtOnce) {
        throw new HttpError(429, `${mostAtOnce} statements are running already`, { 'retry-after': '1' });
      }
      running++;
      try {
        return await whileStoreAnswers(
          web.admin,
          (signal) => runStatement({ ...request, signal }, text, web),
          request.signal,
        );
      } catch (error) {
        throw blameStatement(error);
      } finally {
        running--;
      }
    },
  },
  {
    method: 'GET',
    path: '/api/schema',
    handle: async (request, { admin }) =>
      json(
        await whileStoreAnswers(
          admin,
          (signal) => admin.rows(readQuery('dashboard/schema'), {}, { signal }),
          request.signal,
        ),
      ),
  },
];
