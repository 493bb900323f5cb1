import { DataType, load, open } from 'ffi-rs';

const library = 'libc';
open({ library, path: 'libc.so.6' });

interface Result {
  value: number;
  errnoMessage: string;
}

/** Calls a function of the C library that takes integers and pointers. A failure gives -1 and its reason. */
export function callLibc(funcName: string, ...args: (number | Buffer)[]): Result {
  return load({
    library,
    funcName,
    errno: true,
    retType: DataType.I32,
    paramsType: args.map((arg) => (typeof arg === 'number' ? DataType.I64 : DataType.U8Array)),
    paramsValue: args,
  }) as Result;
}

/** As `callLibc`, but a failure throws. */
export function requireLibc(funcName: string, ...args: (number | Buffer)[]): number {
  const { value, errnoMessage } = callLibc(funcName, ...args);
  if (value < 0)
    throw new Error(`${funcName}(${args.filter((arg) => typeof arg === 'number').join(', ')}): ${errnoMessage}`);
  return value;
}
