/** Values for `{name:Type}` placeholders. */
export type Parameters = Readonly<Record<string, unknown>>;

export interface QueryOptions {
  /** ClickHouse settings for this statement. */
  readonly settings?: Readonly<Record<string, string | number>>;
  /** Aborting cancels the statement on the server too. */
  readonly signal?: AbortSignal;
}

/** ClickHouse, with firstflight's database as the current one. 64-bit integers arrive as numbers, times as ISO 8601. */
export interface Store {
  rows<Row>(sql: string, parameters?: Parameters, options?: QueryOptions): Promise<Row[]>;
  run(sql: string, parameters?: Parameters, options?: QueryOptions): Promise<void>;
  insert(table: string, rows: readonly object[]): Promise<void>;
  /** The result in any ClickHouse format, as it arrives. */
  stream(
    sql: string,
    format: string,
    parameters?: Parameters,
    options?: QueryOptions,
  ): Promise<AsyncIterable<Uint8Array>>;
}

/** Settings for a small statement that is repeated all day: starting more threads would be a third of its cost. */
export const oneThread = { max_threads: 1 };
