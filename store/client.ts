import { randomUUID } from 'node:crypto';
import type { Readable } from 'node:stream';
import {
  ClickHouseError,
  ClickHouseLogLevel,
  type ClickHouseSettings,
  createClient,
  type DataFormat,
} from '@clickhouse/client';
import { CheckError, messageOf } from '../model/errors.ts';
import type { Parameters, QueryOptions, Store } from '../model/store.ts';
import { printable } from '../model/text.ts';
import type { Login } from './login.ts';

export interface StoreConnection extends Store {
  close(): Promise<void>;
}

/** ClickHouse answered, with an error. `type` is its name for it, such as SYNTAX_ERROR. */
export class StatementError extends CheckError {
  readonly type: string;

  constructor(error: Pick<ClickHouseError, 'message' | 'type'>) {
    super(error.message.trim());
    this.type = error.type ?? '';
  }
}

/** ClickHouse did not answer. */
export class StoreAwayError extends CheckError {}

export interface ClientOptions {
  /** Left out, the user's default database. */
  readonly database?: string;
  readonly ca?: Buffer;
  readonly readOnly?: boolean;
  readonly clustered?: boolean;
}

const rowSettings: ClickHouseSettings = {
  output_format_json_quote_64bit_integers: 0,
  date_time_output_format: 'iso',
  // Starting the formatting threads is two fifths of a small statement's cost.
  output_format_parallel_formatting: 0,
};

/**
 * On a cluster, subqueries run once, on the node that was asked: a shard may lack their tables, or hold only its part.
 */
const clusterSettings: ClickHouseSettings = { prefer_global_in_and_join: 1 };

/**
 * Iterates over a stream to its last byte. When a connection breaks, Node's own iterator drops the buffered bytes, and
 * those hold ClickHouse's error.
 */
function toLastByte(stream: Readable): AsyncIterable<Uint8Array> {
  return {
    async *[Symbol.asyncIterator]() {
      try {
        yield* stream as AsyncIterable<Uint8Array>;
      } catch (error) {
        for (let rest; (rest = stream.read() as Uint8Array | null);) yield rest;
        throw error;
      }
    },
  };
}

export function storeClient(login: Login, { database, ca, readOnly, clustered }: ClientOptions): StoreConnection {
  const url = new URL(login.url);
  const client = createClient({
    url: url.origin,
    pathname: url.pathname === '/' ? undefined : url.pathname,
    username: login.user,
    password: login.password.reveal(),
    database,
    tls: ca && { ca_cert: ca },
    application: 'firstflight',
    request_timeout: 3_600_000,
    max_open_connections: 32,
    log: { level: ClickHouseLogLevel.OFF },
    clickhouse_settings: readOnly
      ? { readonly: '2', cancel_http_readonly_queries_on_client_close: 1 }
      : {
          async_insert: 0,
          distributed_foreground_insert: 1,
          date_time_input_format: 'best_effort',
          ...(clustered && clusterSettings),
        },
  });

  const cancellations = new Set<Promise<unknown>>();

  const explain = (error: unknown): never => {
    if (error instanceof ClickHouseError) throw new StatementError(error);
    // The client library does not recognise an error that comes from ClickHouse's own libraries.
    const foreign = /^std::exception\. Code: 1001, (.*)/.exec(messageOf(error))?.[1];
    // See disableFileFunction.
    if (foreign?.includes('getcwd failed'))
      throw new StatementError({ message: 'the embedded store reads no files', type: 'ACCESS_DENIED' });
    if (foreign) throw new StatementError({ message: foreign, type: 'STD_EXCEPTION' });
    throw new StoreAwayError(`the store at ${url.origin} does not answer: ${printable(messageOf(error))}`);
  };

  /** Gives the request's settings, and what to call once its answer is read. */
  function prepare(
    parameters: Parameters = {},
    { settings, signal }: QueryOptions = {},
    extra: ClickHouseSettings = {},
  ) {
    signal?.throwIfAborted();
    const id = randomUUID();
    const cancel = (): void => {
      // A closed connection stops only read-only statements, and KILL QUERY needs the right to see everyone's. A new
      // statement under the same id ends the old one, and needs no right.
      const cancellation = client
        .command({
          query: 'SELECT 1',
          query_id: id,
          clickhouse_settings: { replace_running_query: 1 },
          abort_signal: AbortSignal.timeout(1500),
        })
        .catch(() => {});
      cancellations.add(cancellation);
      void cancellation.then(() => cancellations.delete(cancellation));
    };
    signal?.addEventListener('abort', cancel, { once: true });
    return {
      request: {
        query_id: id,
        query_params: { ...parameters },
        clickhouse_settings: { ...extra, ...settings } as ClickHouseSettings,
        abort_signal: signal,
      },
      failed: (error: unknown): never => {
        if (!signal?.aborted) return explain(error);
        if ((signal.reason as Error | undefined)?.name === 'TimeoutError')
          return explain('it took too long, so it is frozen, cut off or overloaded');
        throw signal.reason;
      },
      done: () => signal?.removeEventListener('abort', cancel),
    };
  }

  return {
    async rows<Row>(sql: string, parameters?: Parameters, options?: QueryOptions) {
      // The server buffers the result until the query ends, so an error cannot follow rows and pass for their end.
      const { request, failed, done } = prepare(parameters, options, { ...rowSettings, wait_end_of_query: 1 });
      const result = client.query({ ...request, query: sql, format: 'JSONEachRow' });
      return result
        .then((set) => set.json<Row>())
        .catch(failed)
        .finally(done);
    },
    async run(sql, parameters, options) {
      const { request, failed, done } = prepare(parameters, options, { wait_end_of_query: 1 });
      await client
        .command({ ...request, query: sql })
        .catch(failed)
        .finally(done);
    },
    async insert(table, rows) {
      // A replicated table drops a block that it has seen before, even if those rows have since been deleted.
      const clickhouse_settings = {
        insert_deduplication_token: randomUUID(),
        input_format_parallel_parsing: 0,
      } as const;
      await client.insert({ table, values: rows, format: 'JSONEachRow', clickhouse_settings }).catch(explain);
    },
    async stream(sql, format, parameters, options) {
      const { request, failed, done } = prepare(parameters, options, { default_format: format as DataFormat });
      const { stream } = await client.exec({ ...request, query: sql }).catch((error) => (done(), failed(error)));
      return toLastByte(stream.once('close', done));
    },
    async close() {
      await Promise.all(cancellations);
      await client.close();
    },
  };
}
