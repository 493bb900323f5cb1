// The embedded store's process: ClickHouse from chDB's library, listening on HTTP until stdin closes.
import { DataType, isNullPointer, type JsExternal, load, open } from 'ffi-rs';

/**
 * chDB's query API cannot listen, but its command-line entry point can. Returns only at shutdown, with the engine's
 * error if there was one.
 */
export function serve(path: string, args: readonly string[]): string | undefined {
  const library = 'chdb';
  open({ library, path });
  const result: JsExternal = load({
    library,
    funcName: 'chdb_query_cmdline',
    retType: DataType.External,
    paramsType: [DataType.I32, DataType.StringArray],
    paramsValue: [args.length, [...args]],
  });
  const error = { library, funcName: 'chdb_result_error', paramsType: [DataType.External], paramsValue: [result] };
  if (isNullPointer(load({ ...error, retType: DataType.External }))) return undefined;
  return load({ ...error, retType: DataType.String });
}
