import { DataType, isNullPointer, type JsExternal, load, open } from 'ffi-rs';

const library = 'chdb';

/** Loads chDB's library, and gives the function that runs ClickHouse from it. */
export function loadEngine(path: string): typeof serve {
  open({ library, path });
  return serve;
}

/**
 * Runs ClickHouse through chDB's command-line entry point, since its query API cannot listen. Returns only at shutdown,
 * with the engine's error if there was one.
 */
function serve(args: readonly string[]): string | undefined {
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
