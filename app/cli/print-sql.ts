import { once } from 'node:events';
import type { Parameters, Store } from '../../model/store.ts';
import { type OutputOptions, resultOf } from '../../queries/user-sql/output.ts';

/** Writes a result to stdout no faster than it is read there. Aborting ends it quietly. */
export async function printResult(
  store: Store,
  sql: string,
  parameters: Parameters,
  options: Omit<OutputOptions, 'isTerminal'>,
): Promise<void> {
  const { signal } = options;
  try {
    for await (const piece of resultOf(store, sql, parameters, { ...options, isTerminal: process.stdout.isTTY })) {
      if (!process.stdout.write(piece)) await once(process.stdout, 'drain', { signal });
    }
  } catch (error) {
    if (!signal.aborted) throw error;
  }
}
